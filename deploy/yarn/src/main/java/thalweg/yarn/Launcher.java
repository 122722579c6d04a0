package thalweg.yarn;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.net.URLDecoder;
import java.net.URLEncoder;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.exceptions.YarnException;

/**
 * Makes Hadoop's calls for the program that started it, and decides nothing.
 *
 * <p>A call is a line of URL-encoded words on standard input. Its answer is any number of lines
 * "row WORD..." and then "ok" or "error MESSAGE". It ends when its input does.
 */
public final class Launcher {
  private static final String UTF_8 = StandardCharsets.UTF_8.name();

  private final YarnConfiguration configuration = new YarnConfiguration();
  private final Applications applications = new Applications(configuration);
  private final Containers containers = new Containers(configuration);

  private Launcher() {}

  /** Serves calls. */
  public static void main(String[] arguments) throws IOException {
    PrintStream answers = System.out;
    // Some logging configurations write there.
    System.setOut(System.err);
    Launcher launcher = new Launcher();
    BufferedReader calls = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    for (String line = calls.readLine(); line != null; line = calls.readLine()) {
      String[] call = line.split(" ", -1);
      for (int index = 0; index < call.length; index++) {
        call[index] = URLDecoder.decode(call[index], UTF_8);
      }
      try {
        List<Object[]> rows = new ArrayList<>();
        launcher.serve(call, rows);
        for (Object[] row : rows) {
          print(answers, "row", row);
        }
        print(answers, "ok");
      } catch (IOException | YarnException | RuntimeException failure) {
        String message = failure.getMessage() == null ? failure.toString() : failure.getMessage();
        // A server's message has its stack trace in it.
        print(answers, "error", message.split("\n\tat ")[0]);
      }
    }
    System.exit(0);
  }

  private static void print(PrintStream answers, String kind, Object... fields) throws IOException {
    StringBuilder line = new StringBuilder(kind);
    for (Object field : fields) {
      line.append(' ').append(URLEncoder.encode(field == null ? "" : field.toString(), UTF_8));
    }
    answers.println(line);
    answers.flush();
  }

  private FileSystem holding(String url) throws IOException {
    return new Path(url).getFileSystem(configuration);
  }

  private void serve(String[] call, List<Object[]> rows) throws IOException, YarnException {
    switch (call[0]) {
      case "home":
        rows.add(new Object[] {FileSystem.get(configuration).getHomeDirectory()});
        break;
      case "private-folder":
        FileSystem.mkdirs(holding(call[1]), new Path(call[1]), new FsPermission("700"));
        break;
      case "upload":
        holding(call[2]).copyFromLocalFile(local(call[1]), new Path(call[2]));
        break;
      case "download":
        holding(call[1]).copyToLocalFile(false, new Path(call[1]), local(call[2]), true);
        break;
      case "delete":
        holding(call[1]).delete(new Path(call[1]), true);
        break;
      case "create":
        rows.add(applications.create());
        break;
      case "submit":
        applications.submit(call[1], call[2], call[3], Long.parseLong(call[4]), call[5], call[6]);
        break;
      case "report":
        rows.add(applications.report(call[1]));
        break;
      case "list":
        applications.list(rows);
        break;
      case "kill":
        applications.kill(call[1]);
        break;
      case "attempt":
        rows.add(new Object[] {Containers.attempt()});
        break;
      case "register":
        containers.register(call[1], Integer.parseInt(call[2]), call[3]);
        break;
      case "allocate":
        int count = Integer.parseInt(call[1]);
        containers.allocate(count, Long.parseLong(call[2]), Integer.parseInt(call[3]), rows);
        break;
      case "start":
        containers.start(call[1], call[2], call[3]);
        break;
      case "release":
        containers.release(call[1]);
        break;
      case "finish":
        containers.finish(call[1], call[2]);
        break;
      default:
        throw new IllegalArgumentException("thalweg-yarn.jar is too old for " + call[0]);
    }
  }

  private static Path local(String path) {
    return new Path(new java.io.File(path).toURI());
  }
}
