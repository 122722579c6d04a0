//! The systemd units and their sample configurations.

use std::fs::read_to_string;
use std::path::Path;

use crate::harness::{Site, in_repository, wait_until};

const ROLES: [&str; 2] = ["jobmanager", "taskmanager"];

fn unit(role: &str) -> String {
    let programs = Path::new(env!("CARGO_BIN_EXE_thalweg")).parent().unwrap().display();
    let text = read_to_string(in_repository(&format!("deploy/systemd/thalweg-{role}.service"))).unwrap();
    text.replace("/usr/bin", &programs.to_string())
}

#[test]
fn systemd_finds_nothing_wrong_and_little_exposed() {
    let site = Site::embedded();
    for role in ROLES {
        site.write(&format!("thalweg-{role}.service"), unit(role));
        let analyze =
            |verb: &str| site.command("systemd-analyze", &format!("{verb} ./thalweg-{role}.service")).output().unwrap();
        let verified = analyze("verify --man=no");
        assert!(
            verified.status.success() && !String::from_utf8_lossy(&verified.stderr).contains("thalweg"),
            "{verified:?}"
        );
        assert!(analyze("security --offline=true --threshold=20").status.success());
    }
}

/// Each host of the sample is a loopback address here, and its folders are under the site's.
#[test]
fn the_units_commands_run_the_sample_cluster() {
    let mut site = Site::embedded();
    let hosts = ["jm1", "jm2", "jm3", "tm1"]
        .map(|name| (name, crate::harness::free_address().split(':').next().unwrap().to_owned()));
    let addresses = hosts.each_ref().map(|(_, address)| address.as_str()).join(" ");
    let mut certificates =
        site.command(in_repository("deploy/make-certificates").to_str().unwrap(), &format!("etc {addresses}"));
    assert!(certificates.status().unwrap().success());
    let sample = |name: &str| read_to_string(in_repository("deploy/systemd/cluster").join(name)).unwrap();
    let daemons = hosts.each_ref().map(|(name, address)| {
        let here = |text: String| {
            let text =
                hosts.iter().fold(text, |text, (name, address)| text.replace(&format!("{name}.example"), address));
            let text = text
                .replace("/etc/thalweg", &site.path(&format!("etc/{address}")).display().to_string())
                .replace("/var/lib/thalweg", name);
            text.replace("/srv/thalweg", &site.path("shared").display().to_string())
        };
        site.write(&format!("etc/{address}/config.yaml"), here(sample("config.yaml")));
        site.write(&format!("etc/{address}/tokens"), "admin 0123456789abcdef");
        let role = ROLES[usize::from(name.starts_with("tm"))];
        let flags = sample(&format!("{role}.env")).split('"').nth(1).unwrap().replacen(
            "jm1",
            name,
            if role == ROLES[0] { 2 } else { 0 },
        );
        let line = unit(role)
            .lines()
            .find_map(|line| line.strip_prefix("ExecStart="))
            .unwrap()
            .replace("$THALWEG_FLAGS", &flags);
        let line = here(line);
        let (program, arguments) = line.split_once(' ').unwrap();
        site.spawn_command(site.command(program, arguments))
    });
    site.jobmanagers = vec![format!("{}:6123", hosts[0].1)];
    site.env.extend([("THALWEG_TLS_CA", "etc/ca.pem".into()), ("THALWEG_TOKEN", "0123456789abcdef".into())]);
    wait_until("the TaskManager", || site.free_slots() == 8);
    site.write("job.sql", "SELECT 1 AS one");
    assert_eq!(site.json("run job.sql --queue adhoc")["row"]["one"], 1);
    drop(daemons);
}
