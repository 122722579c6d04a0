//! Sessions and single jobs on a real YARN, with checkpoints in a real HDFS.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::bench::yahoo_command;
use crate::database::Database;
use crate::harness::{Site, in_repository, wait_for, wait_until};
use crate::workloads::{ENDLESS, assert_exact_so_far, assert_same_lines, expected_sums, windowed_sum};

struct Hadoop {
    site: Site,
}

fn script(command: &str, folder: &Path) -> String {
    let output = Command::new(in_repository("tests/services/hadoop")).arg(command).arg(folder).output().unwrap();
    assert!(output.status.success() || std::thread::panicking(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

impl Hadoop {
    fn start() -> Self {
        let mut hadoop = Self { site: Site::embedded() };
        std::fs::create_dir(hadoop.site.path("hadoop")).unwrap();
        let exports = script("start", &hadoop.site.path("hadoop"));
        let value =
            |name| exports.lines().find_map(|line| line.strip_prefix(&format!("export {name}="))).unwrap().to_owned();
        hadoop
            .site
            .env
            .extend(["HADOOP_CONF_DIR", "HADOOP_CLASSPATH", "THALWEG_YARN_JAR"].map(|name| (name, value(name))));
        hadoop
    }

    fn files(&self, pattern: &str) -> Vec<PathBuf> {
        let found = Command::new("find").arg(self.site.path("hadoop")).args(["-name", pattern]).output().unwrap();
        String::from_utf8(found.stdout).unwrap().lines().map(PathBuf::from).collect()
    }

    /// `kill -9`, by the process id that the NodeManager noted.
    fn kill(&self, container: &str) {
        let id = std::fs::read_to_string(&self.files(&format!("{container}.pid"))[0]).unwrap();
        let id = rustix::process::Pid::from_raw(id.trim().parse().unwrap()).unwrap();
        rustix::process::kill_process(id, rustix::process::Signal::KILL).unwrap();
    }

    fn wait_for_application(&self, id: &str, what: &str, test: impl Fn(&Value) -> bool) -> Value {
        wait_for(what, || Some(self.site.json(&format!("yarn status {id}"))).filter(&test))
    }
}

impl Drop for Hadoop {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for log in self.files("*manager.log") {
                eprintln!("--- {}\n{}", log.display(), std::fs::read_to_string(&log).unwrap_or_default());
            }
        }
        script("stop", &self.site.path("hadoop"));
    }
}

/// One test, since a Hadoop takes long to start.
#[test]
fn sessions_and_single_jobs_run_on_yarn() {
    let mut hadoop = Hadoop::start();
    a_session_grows_shrinks_and_outlasts_its_containers(&mut hadoop);
    hadoop.site.jobmanagers.clear();
    an_application_of_one_job_ends_with_it(&hadoop);
    the_yahoo_benchmark_sweeps_on_a_session_of_its_own(&mut hadoop);
}

fn a_session_grows_shrinks_and_outlasts_its_containers(hadoop: &mut Hadoop) {
    let flags = "-D resourcemanager.taskmanager-timeout=1s";
    let session = hadoop.site.json(&format!("yarn session -n 1 -s 1 -jm 512m -tm 512 -qu etl -nm nightly -d {flags}"));
    let id = session["application"].as_str().unwrap();
    hadoop.site.jobmanagers = vec![id.to_owned()];
    let site = &hadoop.site;
    let listed = &site.json("yarn list")[0];
    assert!(
        listed["application"] == id
            && listed["name"] == "nightly"
            && listed["queue"].as_str().unwrap().ends_with("etl")
    );
    site.refusal(&format!("list -m {}", session["jobmanager"].as_str().unwrap()), &["asks for a token"]);

    site.write("job.sql", windowed_sum(ENDLESS, 5000).replace("200ms", "1s"));
    let submitted = site.json("submit job.sql --name sums");
    assert!(submitted["checkpoints"]["latest"].as_str().unwrap().starts_with("hdfs://"));
    site.wait_for_more_output("out");
    assert!(site.json("update sums -p 2")["pause_ms"].is_f64());
    let grown = site.json("status sums");
    assert!(
        grown["restarts"] == 0 && grown["slots"][0] == submitted["slots"][0] && grown["slots"][1] != grown["slots"][0]
    );

    site.wait_for_more_output("out");
    hadoop.kill(grown["slots"][1].as_str().unwrap());
    let recovered = site.wait_for_status("sums", "a recovery", |it| it["restarts"] == 1 && it["state"] == "RUNNING");
    assert!(recovered["slots"].as_array().unwrap().iter().all(|slot| *slot != grown["slots"][1]));
    site.wait_for_more_output("out");
    site.text("update sums -p 1");
    hadoop.wait_for_application(id, "a container to be given back", |it| it["containers"] == 2);

    let checkpoints = site.json("status sums")["checkpoints"]["completed"].as_u64();
    hadoop.kill(&format!("{}_01_000001", id.replace("application", "container")));
    hadoop.wait_for_application(id, "the next attempt", |it| it["attempt"] == "2");
    let resumed = site.wait_for_status("sums", "a recovery", |it| it["restarts"] == 2 && it["state"] == "RUNNING");
    assert!(resumed["job_id"] == submitted["job_id"] && resumed["checkpoints"]["completed"].as_u64() >= checkpoints);
    let before = site.committed_lines("out").len();
    wait_until("several more windows", || site.committed_lines("out").len() > before + 1000);
    let savepoint = site.text("stop sums");
    assert!(assert_exact_so_far(&site.committed_lines("out")) > before as u64 / 101);

    assert_eq!(site.json(&format!("yarn kill {id}"))["state"], "KILLED");
    site.text(&format!("inspect {savepoint}"));
    site.refusal("list", &["has ended as KILLED"]);
    assert_eq!(site.json("yarn list"), Value::Array(Vec::new()));
}

fn an_application_of_one_job_ends_with_it(hadoop: &Hadoop) {
    let site = &hadoop.site;
    site.write("job.sql", windowed_sum(5000, 5000).replace("'out'", "'once'"));
    site.refusal("run -m yarn-cluster -ytm 100g job.sql", &["YARN's largest has"]);
    site.refusal("run -m yarn-cluster -yqu absent job.sql", &["absent"]);
    site.refusal("run -ys 2 job.sql", &["add -m yarn-cluster"]);
    site.text("run -m yarn-cluster -yn 1 -ys 2 -yjm 512 -ytm 512m -yqu default -ynm once -p 3 job.sql");
    assert_same_lines(&site.committed_lines("once"), &expected_sums(0..5000));
    let all = site.json("yarn list --all");
    let once = all.as_array().unwrap().iter().find(|it| it["name"] == "once").unwrap();
    hadoop.wait_for_application(once["application"].as_str().unwrap(), "its end", |it| it["state"] == "SUCCEEDED");

    site.write("job.sql", "CREATE TABLE t (n INT) WITH ('connector' = 'blackhole'); INSERT INTO t SELECT CAST(s AS INT) FROM (VALUES ('x')) v (s)");
    let detached = site.json("run -m yarn-cluster -yd job.sql");
    let failed =
        hadoop.wait_for_application(detached["application"].as_str().unwrap(), "its end", |it| it["state"] == "FAILED");
    assert!(failed["diagnostics"].as_str().unwrap().contains("'x'"), "{failed}");
}

fn the_yahoo_benchmark_sweeps_on_a_session_of_its_own(hadoop: &mut Hadoop) {
    let redis = Database::redis();
    let command = yahoo_command(&mut hadoop.site, &redis, &crate::kafka_broker::unique_name());
    let report = hadoop.site.json(&format!("{command} -m yarn-cluster -n 2 -s 1 --load 1000,2000"));
    let trials = report["trials"].as_array().unwrap().iter();
    let counts: Vec<_> = trials.map(|it| (it["events"].as_u64(), it["missing_counts"].as_u64())).collect();
    assert_eq!(counts, [(Some(11_000), Some(0)), (Some(22_000), Some(0))], "{report}");
    assert_eq!(hadoop.site.json("yarn list"), Value::Array(Vec::new()));
}
