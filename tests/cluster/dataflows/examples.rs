//! The examples that the guide names.

use std::collections::BTreeMap;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{printed, sorted};
use crate::harness::Site;

#[test]
fn word_count_is_the_first_example_of_the_guide() {
    let output = printed(Site::embedded().spawn_example("word_count", ""));
    assert_eq!(output, "to 1\nbe 1\nor 1\nnot 1\nto 2\nbe 2\n");
    let (_, code) = include_str!("../../../api/examples/word_count.rs").split_once("\n\n").unwrap();
    assert!(include_str!("../../../docs/dataflows.md").contains(code));
}

#[test]
fn order_deadlines_follows_event_time() {
    let output = printed(Site::embedded().spawn_example("order_deadlines", "-p 2"));
    let expected = [
        "order 1 is complete",
        "order 2 is overdue: Unpaid",
        "order 2 was Paid out of turn",
        "order 3 is overdue: Unshipped",
    ];
    assert_eq!(sorted(output.lines()), expected);
}

/// By union-find.
fn components(edges: &[(i64, i64)]) -> Vec<String> {
    let mut parents: BTreeMap<_, _> = edges.iter().flat_map(|&(a, b)| [(a, a), (b, b)]).collect();
    let root = |parents: &BTreeMap<i64, i64>, vertex| {
        std::iter::successors(Some(vertex), |at| Some(parents[at]).filter(|parent| parent != at)).last().unwrap()
    };
    for &(a, b) in edges {
        let (a, b) = (root(&parents, a), root(&parents, b));
        parents.insert(a.max(b), a.min(b));
    }
    sorted(parents.keys().map(|&vertex| format!("{vertex},{}", root(&parents, vertex))))
}

#[test]
fn connected_components_agree_with_union_find() {
    let (site, mut random) = (Site::embedded(), StdRng::seed_from_u64(1));
    let mut edges: Vec<_> =
        (0..3000).map(|_| (random.random_range(-2500..2500), random.random_range(-2500..2500))).collect();
    edges.extend((10_000..10_300).rev().map(|vertex| (vertex + 1, vertex)));
    edges.extend([(9999, 9999), (i64::MAX, i64::MIN)]);
    site.write("it's.csv", edges.iter().map(|(a, b)| format!("{a},{b}\n")).collect::<String>());
    for flags in ["", "-p 3"] {
        let output = printed(site.spawn_example("connected_components", &format!("it's.csv {flags}")));
        assert_eq!(sorted(output.lines()), components(&edges));
    }
}

#[test]
fn connected_components_reads_files_as_people_save_them_and_names_a_bad_line() {
    let site = Site::embedded();
    let run = |text: &str| {
        site.write("edges.csv", text);
        site.spawn_example("connected_components", "edges.csv")
    };
    assert_eq!(sorted(printed(run("\u{feff}2,3\r\n\r\n3, 1\r\n")).lines()), ["1,1", "2,1", "3,1"]);
    assert_eq!(printed(run("")), "");
    for bad in ["1,2\n3,x\n", "1,2\n3,\n"] {
        let mut process = run(bad);
        assert_eq!((process.exit_code(), process.stdout().as_str()), (Some(1), ""));
        assert!(process.stderr().contains("edges.csv, line 2"), "{}", process.stderr());
    }
}
