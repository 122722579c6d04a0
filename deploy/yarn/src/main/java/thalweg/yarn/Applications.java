package thalweg.yarn;

import java.io.IOException;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.security.Credentials;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.yarn.api.protocolrecords.GetNewApplicationResponse;
import org.apache.hadoop.yarn.api.records.ApplicationAttemptId;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.ApplicationReport;
import org.apache.hadoop.yarn.api.records.ApplicationResourceUsageReport;
import org.apache.hadoop.yarn.api.records.ApplicationSubmissionContext;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.client.api.YarnClient;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.exceptions.YarnException;
import org.apache.hadoop.yarn.util.Records;

/** A client's calls to the ResourceManager. */
final class Applications {
  private static final String TYPE = "Thalweg";
  /** Only failures within this time count towards the ResourceManager's limit on attempts. */
  private static final long FAILURE_WINDOW_MS = 60_000;
  /** Hadoop's default has a command wait 15 minutes for a ResourceManager that is not there. */
  private static final long CONNECT_TIMEOUT_MS = 30_000;

  private final Configuration configuration;
  private YarnClient client;

  Applications(Configuration configuration) {
    this.configuration = configuration;
  }

  private YarnClient client() {
    if (client == null) {
      Configuration prompt = new Configuration(configuration);
      prompt.setLong(YarnConfiguration.RESOURCEMANAGER_CONNECT_MAX_WAIT_MS, CONNECT_TIMEOUT_MS);
      prompt.setLong(YarnConfiguration.RESOURCEMANAGER_CONNECT_RETRY_INTERVAL_MS, 10_000);
      client = YarnClient.createYarnClient();
      client.init(prompt);
      client.start();
    }
    return client;
  }

  /** A new id, and the memory of the largest container. */
  Object[] create() throws IOException, YarnException {
    GetNewApplicationResponse created = client().createApplication().getNewApplicationResponse();
    long mebibytes = created.getMaximumResourceCapability().getMemorySize();
    return new Object[] {created.getApplicationId(), mebibytes};
  }

  void submit(String id, String name, String queue, long mebibytes, String folder, String command)
      throws IOException, YarnException {
    String[] ofNodes =
        configuration.getTrimmedStrings(
            YarnConfiguration.YARN_APPLICATION_CLASSPATH,
            YarnConfiguration.DEFAULT_YARN_APPLICATION_CLASSPATH);
    String classpath = String.join(":", ofNodes) + ":" + System.getenv("HADOOP_CLASSPATH");
    Map<String, String> environment = Collections.singletonMap("HADOOP_CLASSPATH", classpath);
    Credentials credentials = new Credentials();
    if (UserGroupInformation.isSecurityEnabled()) {
      String renewer = configuration.get(YarnConfiguration.RM_PRINCIPAL);
      new Path(folder).getFileSystem(configuration).addDelegationTokens(renewer, credentials);
    }

    ApplicationSubmissionContext context = Records.newRecord(ApplicationSubmissionContext.class);
    context.setAMContainerSpec(Launch.of(configuration, folder, command, environment, credentials));
    context.setApplicationId(ApplicationId.fromString(id));
    context.setApplicationName(name);
    context.setApplicationType(TYPE);
    context.setResource(Resource.newInstance(mebibytes, 1));
    context.setAttemptFailuresValidityInterval(FAILURE_WINDOW_MS);
    if (!queue.isEmpty()) {
      context.setQueue(queue);
    }
    client().submitApplication(context);
  }

  Object[] report(String id) throws IOException, YarnException {
    ApplicationReport report = client().getApplicationReport(ApplicationId.fromString(id));
    if (!TYPE.equals(report.getApplicationType())) {
      throw new YarnException(id + " is not Thalweg's; its type is " + report.getApplicationType());
    }
    return row(report);
  }

  void list(List<Object[]> rows) throws IOException, YarnException {
    client().getApplications(Collections.singleton(TYPE)).forEach(it -> rows.add(row(it)));
  }

  void kill(String id) throws IOException, YarnException {
    client().killApplication(ApplicationId.fromString(id));
  }

  private static Object[] row(ApplicationReport report) {
    ApplicationAttemptId attempt = report.getCurrentApplicationAttemptId();
    ApplicationResourceUsageReport usage = report.getApplicationResourceUsageReport();
    return new Object[] {
      report.getApplicationId(),
      report.getName(),
      report.getUser(),
      report.getQueue(),
      report.getYarnApplicationState(),
      report.getFinalApplicationStatus(),
      attempt == null ? null : attempt.getAttemptId(),
      report.getHost() + ":" + report.getRpcPort(),
      report.getOriginalTrackingUrl(),
      usage == null ? null : usage.getNumUsedContainers(),
      report.getDiagnostics()
    };
  }
}
