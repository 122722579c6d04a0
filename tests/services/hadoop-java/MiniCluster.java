import java.io.File;
import java.io.FileOutputStream;
import java.io.OutputStream;
import java.nio.file.Files;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.MiniYARNCluster;

/** Runs HDFS and YARN on loopback until it is killed. */
public final class MiniCluster {
  private MiniCluster() {}

  /** Keeps its data in the folder given, writes its clients' configuration, and then "ready". */
  public static void main(String[] arguments) throws Exception {
    File folder = new File(arguments[0]);
    System.setProperty("test.build.data", folder.getPath());
    Configuration settings = new YarnConfiguration();
    settings.set(MiniDFSCluster.HDFS_MINIDFS_BASEDIR, new File(folder, "hdfs").getPath());
    MiniDFSCluster hdfs = new MiniDFSCluster.Builder(settings).numDataNodes(1).build();
    hdfs.waitActive();

    settings.set("fs.defaultFS", hdfs.getURI().toString());
    settings.set("yarn.scheduler.capacity.root.queues", "default,etl");
    settings.setInt("yarn.scheduler.capacity.root.default.capacity", 50);
    settings.setInt("yarn.scheduler.capacity.root.etl.capacity", 50);
    settings.setInt("yarn.scheduler.capacity.maximum-am-resource-percent", 1);
    settings.setInt(YarnConfiguration.RM_SCHEDULER_MINIMUM_ALLOCATION_MB, 256);
    settings.setInt(YarnConfiguration.YARN_MINICLUSTER_NM_PMEM_MB, 16384);
    settings.setInt(YarnConfiguration.NM_VCORES, 32);
    settings.setInt(YarnConfiguration.RM_NM_HEARTBEAT_INTERVAL_MS, 200);
    settings.setBoolean(YarnConfiguration.NM_DISK_HEALTH_CHECK_ENABLE, false);
    MiniYARNCluster yarn = new MiniYARNCluster("yarn", 1, 1, 1);
    yarn.init(settings);
    yarn.start();

    write(folder, "core-site.xml", settings, "fs.defaultFS");
    write(folder, "hdfs-site.xml", settings, "dfs.replication");
    String[] addresses = {YarnConfiguration.RM_ADDRESS, YarnConfiguration.RM_SCHEDULER_ADDRESS};
    write(folder, "yarn-site.xml", yarn.getConfig(), addresses);
    Files.createFile(new File(folder, "ready").toPath());
    Thread.currentThread().join();
  }

  private static void write(File folder, String name, Configuration from, String... keys)
      throws Exception {
    Configuration chosen = new Configuration(false);
    for (String key : keys) {
      chosen.set(key, from.get(key));
    }
    try (OutputStream file = new FileOutputStream(new File(folder, "conf/" + name))) {
      chosen.writeXml(file);
    }
  }
}
