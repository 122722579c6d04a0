package thalweg.yarn;

import java.io.IOException;
import java.util.ArrayDeque;
import java.util.Collections;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.security.Credentials;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.yarn.api.protocolrecords.AllocateResponse;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.ContainerStatus;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.client.api.AMRMClient;
import org.apache.hadoop.yarn.client.api.AMRMClient.ContainerRequest;
import org.apache.hadoop.yarn.client.api.NMClient;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.exceptions.YarnException;
import org.apache.hadoop.yarn.security.AMRMTokenIdentifier;

/** An ApplicationMaster's calls to the ResourceManager and to NodeManagers. */
final class Containers {
  /** No heartbeat is sent while a NodeManager is waited for. */
  private static final long NODE_TIMEOUT_MS = 10_000;

  private final Configuration configuration;
  private final Deque<ContainerRequest> requests = new ArrayDeque<>();
  private final Map<String, Container> unstarted = new HashMap<>();
  private AMRMClient<ContainerRequest> resources;
  private NMClient nodes;

  Containers(Configuration configuration) {
    this.configuration = configuration;
  }

  static int attempt() {
    ContainerId own = ContainerId.fromString(System.getenv("CONTAINER_ID"));
    return own.getApplicationAttemptId().getAttemptId();
  }

  void register(String host, int port, String url) throws IOException, YarnException {
    resources = AMRMClient.createAMRMClient();
    resources.init(configuration);
    resources.start();
    Configuration prompt = new Configuration(configuration);
    prompt.setLong(YarnConfiguration.CLIENT_NM_CONNECT_MAX_WAIT_MS, NODE_TIMEOUT_MS);
    nodes = NMClient.createNMClient();
    nodes.init(prompt);
    nodes.start();
    resources.registerApplicationMaster(host, port, url);
  }

  /** Leaves so many requests open, sends a heartbeat, and adds a row for each event. */
  void allocate(int count, long mebibytes, int cores, List<Object[]> events)
      throws IOException, YarnException {
    while (requests.size() < count) {
      Resource size = Resource.newInstance(mebibytes, cores);
      requests.push(new ContainerRequest(size, null, null, Priority.newInstance(1)));
      resources.addContainerRequest(requests.peek());
    }
    while (requests.size() > count) {
      resources.removeContainerRequest(requests.pop());
    }
    AllocateResponse response = resources.allocate(0);
    for (Container container : response.getAllocatedContainers()) {
      if (!requests.isEmpty()) {
        resources.removeContainerRequest(requests.pop());
      }
      unstarted.put(container.getId().toString(), container);
      events.add(new Object[] {"granted", container.getId(), container.getNodeId()});
    }
    for (ContainerStatus status : response.getCompletedContainersStatuses()) {
      String detail = "exit status " + status.getExitStatus() + ": " + status.getDiagnostics();
      events.add(new Object[] {"ended", status.getContainerId(), detail});
    }
  }

  void start(String id, String folder, String command) throws IOException, YarnException {
    Credentials credentials = UserGroupInformation.getCurrentUser().getCredentials();
    credentials.getAllTokens().removeIf(it -> it.getKind().equals(AMRMTokenIdentifier.KIND_NAME));
    nodes.startContainer(
        unstarted.remove(id),
        Launch.of(configuration, folder, command, Collections.emptyMap(), credentials));
  }

  /** The ResourceManager has the NodeManager end it. */
  void release(String id) {
    unstarted.remove(id);
    resources.releaseAssignedContainer(ContainerId.fromString(id));
  }

  void finish(String status, String reason) throws IOException, YarnException {
    resources.unregisterApplicationMaster(FinalApplicationStatus.valueOf(status), reason, null);
  }
}
