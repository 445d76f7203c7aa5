//! Servers, workers and links that die.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use super::{Farm, OURS, PASSWORD, builder, gate, worker};
use crate::fake_github::{GitHub, TOKEN};
use crate::support::{Sandbox, text, verdicts, wait_until};
use crate::verdicts::project;

/// Prints 1 to 300,000 with two stops on the way, and counts its own starts.
pub fn counting() -> String {
    format!(
        "echo >> $SCRATCH/starts; seq 200000; {}; seq 200001 250000; {}; seq 250001 300000",
        gate("one"),
        gate("two")
    )
}

#[track_caller]
pub fn assert_counted(farm: &Farm) {
    assert_eq!(
        (farm.result("b", 1), farm.sandbox.read("../starts")),
        ("success".to_owned(), "\n".to_owned())
    );
    assert!(farm.log("b", 1, "s") == (1..=300_000).map(|n| format!("{n}\n")).collect::<String>());
}

#[test]
fn our_workers_build_outlives_a_killed_and_a_stopped_server() {
    let sandbox = Sandbox::repository(&[]);
    let later = "[[builder.step]]\nname = 'later'\nrun = 'kill -0 $(cat daemon)'\n";
    let config = worker("w", "")
        + &builder("b", "workers = ['w']", &format!("sleep 100 & echo $! > daemon; {}", counting()));
    let mut farm = Farm::start(&sandbox, &(config.clone() + later));
    let _worker = farm.worker(OURS, "w");
    wait_until(|| farm.log("b", 1, "s").ends_with("\n200000\n"));
    farm.process = None;
    sandbox.open("one");
    sandbox.arrive("two");
    // The build keeps the steps that it started with.
    farm.configure(&config.replace("seq", "false"));
    farm.restart();
    wait_until(|| farm.log("b", 1, "s").ends_with("\n250000\n"));
    farm.server().signal("TERM");
    assert_eq!(farm.server().exit_code(), Some(0));
    sandbox.open("two");
    farm.restart();
    assert_counted(&farm);
    assert_eq!(farm.build("b", 1)["steps"][2]["result"], "success");
    wait_until(|| sandbox.sh("grep -v zombie /proc/$(cat ../w/b/head/daemon)/status | grep State").code != 0);
}

#[test]
fn a_dropped_link_loses_no_line() {
    let sandbox = Sandbox::repository(&[]);
    let farm = Farm::start(&sandbox, &(worker("w", "") + &builder("b", "workers = ['w']", &counting())));
    let (relay, clients) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Mutex::new(Vec::new())));
    let (address, server, known) =
        (relay.local_addr().unwrap(), farm.url.replace("http://", ""), clients.clone());
    std::thread::spawn(move || {
        for client in relay.incoming().flatten() {
            let Ok(server) = TcpStream::connect(&server) else { return };
            known.lock().unwrap().push((client.try_clone().unwrap(), server.try_clone().unwrap()));
            for (mut from, mut to) in
                [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)]
            {
                std::thread::spawn(move || std::io::copy(&mut from, &mut to));
            }
        }
    });
    let _worker = sandbox.spawn(
        "w",
        &format!("exec whobroke worker --server http://{address} --name w --dir w --password-file password"),
    );
    // The first time, the server's end stays open, as when a router forgets a connection.
    for (stop, is_whole) in [("one", false), ("two", true)] {
        sandbox.arrive(stop);
        let seen = clients.lock().unwrap().len();
        let (client, server) = clients
            .lock()
            .unwrap()
            .last()
            .map(|(a, b)| (a.try_clone().unwrap(), b.try_clone().unwrap()))
            .unwrap();
        client.shutdown(Shutdown::Both).unwrap();
        is_whole.then(|| server.shutdown(Shutdown::Both));
        sandbox.open(stop);
        wait_until(|| clients.lock().unwrap().len() > seen);
    }
    assert_counted(&farm);
}

#[test]
fn a_killed_workers_build_is_retried_once_nothing_of_it_is_left_in_the_directory() {
    for kind in ["4.3.0", OURS, "local"] {
        let sandbox = Sandbox::repository(&[]);
        // The first try never ends, and holds a lock for as long as any of it lives.
        let run = format!(
            "exec 9> lock; flock -n 9 && {{ test -e first || {{ touch first; {}; }}; }}",
            gate("never")
        );
        let config = if kind == "local" {
            builder("b", "", &run)
        } else {
            worker("w", "") + &builder("b", "workers = ['w']", &run)
        };
        let mut farm = Farm::start(&sandbox, &config);
        let process = (kind != "local").then(|| farm.worker(kind, "w"));
        sandbox.arrive("never");
        if process.is_none() {
            farm.restart();
        }
        let _again = process.map(drop).map(|()| farm.start_worker(kind, "w", "w", PASSWORD));
        assert_eq!([farm.result("b", 1), farm.result("b", 2)], ["retry", "success"], "{kind}");
        assert_eq!(farm.get("/api/v2/builds/1")["builds"][0]["results"], 5);
    }
}

#[test]
fn a_worker_that_stays_away_loses_its_build_to_another() {
    let sandbox = Sandbox::repository(&[]);
    let config = format!(
        "worker_grace = '1s'\nlease = '3s'\n{}{}{}",
        worker("a", ""),
        worker("b", ""),
        builder("b", "workers = ['a', 'b']", &gate("go"))
    );
    let farm = Farm::start(&sandbox, &config);
    let first = farm.worker(OURS, "a");
    sandbox.arrive("go");
    let _second = farm.worker(OURS, "b");
    drop(first);
    sandbox.open("go");
    assert_eq!((farm.result("b", 1), &farm.build("b", 2)["worker"]), ("retry".to_owned(), &"b".into()));
}

#[test]
fn a_stock_worker_that_is_stopped_fails_no_commit() {
    let sandbox = Sandbox::repository(&[]);
    let farm = Farm::start(&sandbox, &(worker("w", "") + &builder("b", "workers = ['w']", &gate("go"))));
    let process = farm.worker("3.11.7", "w");
    sandbox.arrive("go");
    process.signal("TERM");
    assert_eq!(farm.result("b", 1), "retry");
}

#[test]
fn a_stopped_server_waits_for_a_build_that_cannot_resume_unless_told_twice() {
    for is_patient in [true, false] {
        let sandbox = Sandbox::repository(&[]);
        let mut farm = Farm::start(&sandbox, &builder("b", "", &gate("go")));
        sandbox.arrive("go");
        farm.server().signal("TERM");
        farm.server().says("waiting for the builds");
        assert_eq!(farm.call("/healthz", "").0, 503);
        if is_patient {
            sandbox.open("go")
        } else {
            farm.server().signal("INT")
        }
        assert_eq!(farm.server().exit_code(), Some(0));
        farm.restart();
        assert_eq!(farm.result("b", 1), if is_patient { "success" } else { "retry" });
    }
}

#[test]
fn kills_at_random_points_leave_one_right_comment() {
    let (sandbox, github, mut random) = (project(&[]), GitHub::start(), fastrand::Rng::with_seed(4));
    sandbox.write("../token", TOKEN);
    let forge = format!(
        "url = 'https://lab.example.test'\n[forge]\napi = '{}'\nrepo = 'o/r'\ntoken_file = 'token'\nstatuses = false\n",
        github.url
    );
    let mut farm = Farm::start(
        &sandbox,
        &(forge + &worker("w", "") + &builder("b", "workers = ['w']", "sleep 0.1; sh check")),
    );
    let mut process = Some(farm.worker(OURS, "w"));
    assert_eq!(farm.result("b", 1), "success");
    sandbox.ok("git checkout -q -b topic");
    sandbox.filler(2);
    let culprit = sandbox.commit("break it", &[("t/new", "false")]);
    sandbox.filler(2);
    github.merged(&culprit);
    sandbox.ok("git checkout -q main && git merge -q topic");
    for _ in 0..12 {
        std::thread::sleep(std::time::Duration::from_millis(random.u64(..900)));
        if random.u8(..3) == 0 {
            drop(process.take());
            process = Some(farm.start_worker(OURS, "w", "w", PASSWORD));
        } else {
            farm.process = None;
            github.state().last_write = None;
            farm.restart();
        }
    }
    farm.sees(&sandbox.ok("git rev-parse HEAD"));
    farm.settle();
    let breakages = farm.get("/api/v1/breakages")["breakages"].as_array().unwrap().clone();
    assert_eq!(verdicts(&breakages), [("new", "introduced", &culprit[..])]);
    wait_until(|| farm.call("/metrics", "").1.contains("whobroke_outbox_pending 0"));
    let (comments, links) = (github.ours(), ["page", "link"].map(|key| text(&breakages[0][key])));
    assert!(comments.len() == 1 && comments[0].contains(links[0]), "{comments:?}");
    for link in links {
        assert!(
            farm.call(link.strip_prefix("https://lab.example.test").unwrap(), "").1.contains("FAIL: new")
        );
    }
}

#[test]
fn a_directory_whose_processes_cannot_be_killed_is_given_up() {
    let sandbox = Sandbox::repository(&[]);
    let run = format!("echo ${{PWD##*/}}; test $BUILDBOT_BUILDNUMBER = 2 || {{ {}; }}", gate("never"));
    let farm = Farm::start(&sandbox, &(worker("w", "") + &builder("b", "workers = ['w']", &run)));
    let first = farm.worker("4.3.0", "w");
    sandbox.arrive("never");
    drop(first);
    // No process has a number this high, so the worker finds one that never dies.
    sandbox.write("../bin/grep", "#!/bin/sh\necho /proc/99999999/environ\n").ok("chmod +x ../bin/grep");
    let _again = sandbox
        .spawn("w", "rm w/twistd.pid; PATH=$PWD/bin:$PATH exec buildbot-worker-4.3.0 start --nodaemon w");
    assert_eq!((farm.result("b", 2), farm.log("b", 2, "s")), ("success".to_owned(), "head-1\n".to_owned()));
}

#[test]
fn a_build_that_keeps_killing_its_worker_ends_as_infrastructure() {
    let sandbox = Sandbox::repository(&[]);
    let run = "test $BUILDBOT_SCHEDULER = retry || kill -KILL $PPID";
    let farm =
        Farm::start(&sandbox, &(worker("w", "") + &builder("b", "workers = ['w']\ncheckout = false", run)));
    for _ in 0..10 {
        assert_eq!(farm.start_worker(OURS, "w", "w", PASSWORD).exit_code(), None);
    }
    let _worker = farm.worker(OURS, "w");
    let failures = farm.failures("b", 11);
    assert_eq!(verdicts(&failures), [("vcs", "infrastructure", "")]);
    assert!(text(&failures[0]["finding"]["headline"]).contains("lost in 10 builds"));
}
