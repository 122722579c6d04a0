package thalweg.yarn;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Collections;
import java.util.HashMap;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.DataOutputBuffer;
import org.apache.hadoop.security.Credentials;
import org.apache.hadoop.yarn.api.records.ContainerLaunchContext;
import org.apache.hadoop.yarn.api.records.LocalResource;
import org.apache.hadoop.yarn.api.records.LocalResourceType;
import org.apache.hadoop.yarn.api.records.LocalResourceVisibility;
import org.apache.hadoop.yarn.api.records.URL;

/** What a container is started with. */
final class Launch {
  private Launch() {}

  /** Runs a command beside copies of all the files in a folder. */
  static ContainerLaunchContext of(
      Configuration configuration,
      String folder,
      String command,
      Map<String, String> environment,
      Credentials credentials)
      throws IOException {
    Map<String, LocalResource> files = new HashMap<>();
    Path path = new Path(folder);
    for (FileStatus file : path.getFileSystem(configuration).listStatus(path)) {
      files.put(
          file.getPath().getName(),
          LocalResource.newInstance(
              URL.fromPath(file.getPath()),
              LocalResourceType.FILE,
              LocalResourceVisibility.APPLICATION,
              file.getLen(),
              file.getModificationTime()));
    }
    try (DataOutputBuffer tokens = new DataOutputBuffer()) {
      credentials.writeTokenStorageToStream(tokens);
      ByteBuffer bytes = ByteBuffer.wrap(tokens.getData(), 0, tokens.getLength());
      return ContainerLaunchContext.newInstance(
          files, environment, Collections.singletonList(command), null, bytes, null);
    }
  }
}
