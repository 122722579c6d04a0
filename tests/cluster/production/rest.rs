//! Flink's REST paths, asked of a JobManager that does not lead.

use serde_json::{Value, json};

use crate::harness::{Process, Site, curl, free_address, wait_for};
use crate::workloads::{ENDLESS, assert_exact_so_far, windowed_sum};

struct Rest {
    site: Site,
    address: String,
    job: String,
    _jobmanagers: [Process; 3],
}

impl Rest {
    fn start() -> (Self, Process) {
        let (site, http) = (Site::with_jobmanagers(3), [(); 3].map(|()| free_address()));
        let jobmanagers = [0, 1, 2].map(|index| site.jobmanager(index, &format!("--http {}", http[index])));
        let taskmanager = site.taskmanager("tm", 3, "");
        site.write("job.sql", windowed_sum(ENDLESS, 5000));
        let job = format!("/jobs/{}", site.json("submit job.sql --name sums")["job_id"].as_str().unwrap());
        let leader = site.json("cluster")["leader"].clone();
        let address = http[site.jobmanagers.iter().position(|address| leader != **address).unwrap()].clone();
        (Self { site, address, job, _jobmanagers: jobmanagers }, taskmanager)
    }

    fn send(&self, method: &str, path: &str, body: &Value) -> (u16, Value) {
        let url = format!("{}{}", self.address, path.replace("/JOB", &self.job));
        let (code, text) = curl(&["-X", method, "--data-binary", &body.to_string(), &url]);
        (code, serde_json::from_str(&text).unwrap())
    }

    fn get(&self, path: &str) -> Value {
        let (code, body) = self.send("GET", path, &json!({}));
        assert_eq!(code, 200, "{body}");
        body
    }

    fn operation(&self, path: &str, body: &Value) -> Value {
        let (code, accepted) = self.send("POST", path, body);
        assert_eq!(code, 202, "{accepted}");
        let path = format!("/JOB/savepoints/{}", accepted["request-id"].as_str().unwrap());
        wait_for("the operation", || Some(self.get(&path)).filter(|it| it["status"]["id"] == "COMPLETED"))["operation"]
            .clone()
    }
}

#[test]
fn a_job_is_watched_rescaled_saved_and_stopped() {
    let (rest, _taskmanager) = Rest::start();
    let overview = rest.get("/v1/overview");
    assert_eq!(
        ["taskmanagers", "slots-total", "slots-available", "jobs-running"].map(|key| &overview[key]),
        [1, 3, 2, 1]
    );
    assert_eq!(rest.get("/jobs"), json!({ "jobs": [{ "id": rest.job[6..], "status": "RUNNING" }] }));
    assert_eq!(rest.get("/jobs/overview")["jobs"][0]["tasks"]["running"], 2);

    let bounded = |least: u32, most: u32| {
        let mut all = rest.get("/JOB/resource-requirements");
        let bounds = json!({ "parallelism": { "lowerBound": least, "upperBound": most } });
        all.as_object_mut().unwrap().values_mut().for_each(|vertex| *vertex = bounds.clone());
        all
    };
    assert_eq!(rest.send("PUT", "/JOB/resource-requirements", &bounded(2, 8)), (200, json!({})));
    assert_eq!(rest.get("/JOB")["vertices"][1]["parallelism"], 3);
    assert_eq!(rest.send("PUT", "/JOB/resource-requirements", &bounded(4, 8)).0, 409);
    let mut uneven = bounded(1, 2);
    uneven[&format!("{:032x}", 0)]["parallelism"]["upperBound"] = 1.into();
    assert_eq!(rest.send("PUT", "/JOB/resource-requirements", &uneven).0, 400);

    rest.site.wait_for_more_output("out");
    let folder = rest.site.path("saved");
    let saved = rest.operation("/JOB/savepoints", &json!({ "target-directory": folder, "cancel-job": false }));
    rest.site.text(&format!("inspect {}", saved["location"].as_str().unwrap()));
    let checkpoints = rest.get("/JOB/checkpoints");
    assert_eq!(checkpoints["latest"]["savepoint"]["external_path"], saved["location"]);
    assert!(checkpoints["counts"]["completed"].as_u64() > Some(1) && checkpoints["latest"]["completed"]["id"].is_u64());
    assert_eq!(rest.get("/JOB/checkpoints/config")["interval"], 200);
    let failed = rest.operation("/JOB/savepoints", &json!({ "target-directory": rest.site.path("job.sql") }));
    assert!(failed["failure-cause"]["stack-trace"].as_str().unwrap().contains("the savepoint failed"));

    for wrong in [json!({ "drain": true }), json!({ "targetFolder": "/" }), json!([1])] {
        assert_eq!(rest.send("POST", "/JOB/stop", &wrong).0, 400, "{wrong}");
    }
    assert!(rest.operation("/JOB/stop", &json!({ "targetDirectory": folder }))["location"].is_string());
    assert_eq!(rest.get("/JOB/status")["status"], "FINISHED");
    assert_exact_so_far(&rest.site.committed_lines("out"));
}

#[test]
fn failures_are_listed_and_only_this_site_may_cancel() {
    let (rest, mut taskmanager) = Rest::start();
    taskmanager.kill();
    let history = wait_for("a failure", || rest.get("/JOB/exceptions")["exceptionHistory"]["entries"].get(0).cloned());
    assert!(history["stacktrace"].as_str().unwrap().contains("closed its connection"));
    assert_eq!(rest.send("GET", "/jobs/0123", &json!({})), (404, json!({ "errors": ["Job 0123 not found"] })));
    assert_eq!(rest.send("GET", "/JOB/savepoints/0123", &json!({})).0, 404);

    let url = format!("{}{}", rest.address, rest.job);
    for header in ["Origin: http://other.test", "Sec-Fetch-Site: same-site", "Host: other.test"] {
        assert_eq!(curl(&["-XPATCH", "-H", header, &url]).0, 403, "{header}");
    }
    assert_eq!(curl(&["-H", "Host: other.test", "-H", "Authorization: Bearer any", &url]).0, 403);
    assert_eq!(rest.send("PATCH", "/JOB?mode=cancel", &json!({})).0, 202);
    assert_eq!(rest.get("/JOB")["state"], "CANCELED");
}
