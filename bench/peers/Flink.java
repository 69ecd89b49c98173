import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.TableEnvironment;

/**
 * Runs SQL scripts one after another in this JVM, so that it stays warm. Each line of input names a script, and is
 * answered with "ok SECONDS" or "failed REASON".
 */
public class Flink {
    public static void main(String[] args) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String path; (path = input.readLine()) != null; ) {
            try {
                System.out.println("ok " + run(Files.readString(Path.of(path)).split(";\n")));
            } catch (Exception e) {
                Throwable cause = e;
                while (cause.getCause() != null) {
                    cause = cause.getCause();
                }
                System.out.println("failed " + cause.toString().replace('\n', ' '));
            }
        }
        System.exit(0);
    }

    /** Returns the seconds from the submission of the last statement, once planned, to its end. */
    static double run(String[] statements) throws Exception {
        Configuration config = new Configuration();
        config.setString("parallelism.default", "1");
        config.setString("pipeline.object-reuse", "true");
        config.setString("table.local-time-zone", "UTC");
        config.setString("taskmanager.memory.managed.size", "512m");
        config.setString("rest.bind-address", "127.0.0.1");
        config.setString("jobmanager.bind-host", "127.0.0.1");
        config.setString("taskmanager.bind-host", "127.0.0.1");
        int first = 0;
        for (; statements[first].strip().startsWith("SET "); first++) {
            String[] quoted = statements[first].split("'");
            config.setString(quoted[1], quoted[3]);
        }
        TableEnvironment tables = TableEnvironment.create(EnvironmentSettings.newInstance().withConfiguration(config).build());
        for (int i = first; i < statements.length - 1; i++) {
            tables.executeSql(statements[i]);
        }
        var job = tables.executeSql(statements[statements.length - 1]).getJobClient().orElseThrow();
        long began = System.nanoTime();
        job.getJobExecutionResult().get();
        return (System.nanoTime() - began) / 1e9;
    }
}
