//! On real sockets, a thousand connections and a thousand clusters work, and no thread or open file outlives its cluster.
//!
//! It counts what the whole process has, so it is the only test here.
#![cfg(unix)]

use std::io::{Read, Write};
use std::net::TcpStream;

use ottla_mock_broker::{ApiKey, Cluster, compose::Compose, control::ControlPort};

/// ApiVersions v0, with the correlation id 7.
const REQUEST: &[u8] = &[0, 0, 0, 10, 0, 18, 0, 0, 0, 0, 0, 7, 0, 0];

fn ask(address: &str) -> TcpStream {
    let mut connection = TcpStream::connect(address).unwrap();
    connection.write_all(REQUEST).unwrap();
    connection
}

fn assert_answered(connection: &mut TcpStream) {
    let mut start = [0; 8];
    connection.read_exact(&mut start).unwrap();
    assert_eq!(start[4..], [0, 0, 0, 7]);
}

fn open_files() -> usize {
    std::fs::read_dir("/dev/fd").unwrap().count()
}

/// Only Linux lists them. One that has been joined may be listed for a moment more.
fn assert_threads_come_to(count: usize) {
    let threads = || std::fs::read_dir("/proc/self/task").unwrap().count();
    let is_reached = |_| {
        std::thread::yield_now();
        threads() <= count
    };
    assert!(!cfg!(target_os = "linux") || (0..1_000_000).any(is_reached), "{} threads are left", threads());
}

/// Does 1,000 of something at once, or in as few rounds as the hard limit on open files allows.
fn a_thousand(what: &str, files_each: u64, round: impl Fn(usize)) {
    let allowed = rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let at_once = ((allowed - 64) / files_each).min(1000) as usize;
    println!("{at_once} {what} at once");
    (0..1000usize.div_ceil(at_once)).for_each(|_| round(at_once));
}

fn every_kind_of_socket() {
    let cluster =
        Cluster::builder().brokers(3).advertised_listeners("PLAINTEXT://127.0.0.1:{dead_port}").start().unwrap();
    let control = ControlPort::open(&cluster, ([127, 0, 0, 1], 0)).unwrap();
    cluster.stop_broker(3).unwrap();
    let rule = cluster.fault(ApiKey::ApiVersions).hold();
    let _held = ask(&cluster.listeners()[0].address.to_string());
    let _idle = TcpStream::connect(control.address()).unwrap();
    rule.wait().blocking().unwrap();

    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let compose =
        Compose::parse(&format!("services: {{ k: {{ image: apache/kafka, ports: ['{port}:9092'] }} }}")).unwrap();
    let served = compose.serve([127, 0, 0, 1].into(), Cluster::builder()).unwrap();
    let mut through_the_proxy = ask(&served.bootstrap_servers());
    assert_answered(&mut through_the_proxy);
    drop((served, control, cluster));
}

#[test]
fn nothing_outlives_its_cluster() {
    let threads = std::fs::read_dir("/proc/self/task").map_or(0, Iterator::count);
    // The first runtime opens a pipe for signals, which tokio keeps.
    drop(Cluster::start().unwrap());
    let files = open_files();

    a_thousand("connections", 2, |count| {
        let cluster = Cluster::start().unwrap();
        let connect = |_| {
            let mut connection = ask(&cluster.bootstrap_servers());
            assert_answered(&mut connection);
            connection
        };
        let _connections: Vec<_> = (0..count).map(connect).collect();
        assert!(open_files() >= files + 2 * count);
        drop(cluster);
        assert_eq!(open_files(), files + count);
    });
    a_thousand("clusters", 7, |count| {
        let clusters: Vec<_> = (0..count).map(|_| Cluster::start().unwrap()).collect();
        assert!(open_files() <= files + 5 * count);
        clusters.iter().for_each(|cluster| assert_answered(&mut ask(&cluster.bootstrap_servers())));
    });
    every_kind_of_socket();

    assert_eq!(open_files(), files);
    assert_threads_come_to(threads);
}
