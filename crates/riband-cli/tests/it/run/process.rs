//! The program's streams, signals and exit, and what is left afterwards.

use std::io::Write;
use std::net::TcpListener;
use std::path::Path;

use riband_fleet::{Fleet, Reply, eventually};
use rustix::process::{Pid, Signal, kill_process};
use tokio::signal::unix::{self, SignalKind};

use super::support::{Project, Running, stderr};

/// Prints the supervisor's id, its own and those of two descendants, one of them a daemon that
/// ignores SIGTERM.
const FAMILY: &str = r#"echo $PPID; echo $$; sleep 600 & echo $!
(setsid sh -c 'trap "" TERM; echo $$; exec sleep 600' &)
read line"#;

fn start_family() -> (Project, Running, [i32; 4]) {
    let project = Project::new("");
    project.write("family.sh", FAMILY);
    let mut running = project.start("-- sh family.sh");
    let ids = std::array::from_fn(|_| running.line().parse().unwrap());
    (project, running, ids)
}

fn is_alive(id: &i32) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/{id}/stat"));
    stat.is_ok_and(|stat| !stat.contains(") Z "))
}

#[test]
fn the_streams_and_the_exit_status_are_the_programs() {
    let project = Project::new("hello.ribbon.listOfServers=127.0.0.1:1");
    let mut running =
        project.start(r#"-- sh -c 'read line; echo "$line $1"; exit 7' sh '--only a'"#);
    writeln!(running.process.stdin.as_ref().unwrap(), "typed").unwrap();
    assert_eq!(running.line(), "typed --only a");
    assert_eq!(running.process.wait().unwrap().code(), Some(7));

    let killed = project.output("-- sh -c 'kill -KILL $$'");
    assert_eq!((killed.status.code(), &killed.stdout[..]), (Some(137), &b""[..]));
}

#[tokio::test]
async fn each_signal_reaches_the_program_once() {
    // Under `nohup` the program would inherit an ignored SIGHUP. A handler is not inherited.
    let _handler = unix::signal(SignalKind::hangup()).unwrap();
    let project = Project::new("");
    let script = "for s in HUP INT QUIT USR1 USR2 WINCH; do trap \"echo $s\" $s; done
        trap 'echo TERM; exit 3' TERM; echo ready; while :; do sleep 0.02; done";
    project.write("traps.sh", script);
    let mut running = project.start("-- sh traps.sh");
    assert_eq!(running.line(), "ready");
    use Signal as S;
    let names = ["HUP", "INT", "QUIT", "USR1", "USR2", "WINCH", "TERM"];
    for (signal, name) in
        [S::HUP, S::INT, S::QUIT, S::USR1, S::USR2, S::WINCH, S::TERM].into_iter().zip(names)
    {
        running.signal(signal);
        assert_eq!(running.line(), name);
    }
    assert_eq!(running.process.wait().unwrap().code(), Some(3));
}

#[test]
fn the_program_keeps_its_limit_on_open_files_and_nohup() {
    let riband = env!("CARGO_BIN_EXE_riband");
    let script = "ulimit -Sn 300; nohup \"$0\" run -- sh -c 'kill -HUP $$; ulimit -Sn'";
    let mut shell = std::process::Command::new("sh");
    let output = shell.args(["-c", script, riband]).output().unwrap();
    assert_eq!(output.stdout, b"300\n", "{}", stderr(&output));
}

#[test]
fn nothing_outlives_the_program() {
    let (_project, mut running, ids) = start_family();
    running.finish();
    assert!(!ids.iter().any(is_alive));
}

#[tokio::test]
async fn nothing_outlives_a_killed_sidecar() {
    let (_project, running, ids) = start_family();
    running.signal(Signal::KILL);
    eventually(|| !ids.iter().any(is_alive)).await;
}

#[test]
fn nothing_outlives_a_killed_supervisor() {
    let (_project, mut running, ids) = start_family();
    let _input = running.process.stdin.take();
    kill_process(Pid::from_raw(ids[0]).unwrap(), Signal::KILL).unwrap();
    assert_eq!(running.process.wait().unwrap().code(), Some(137));
    assert!(!ids.iter().any(is_alive));
}

#[tokio::test]
async fn the_program_dies_even_if_both_are_killed_at_once() {
    let project = Project::new("");
    let mut running = project.start("-- sh -c 'echo $PPID; echo $$; exec sleep 600'");
    let [supervisor, program] = [(); 2].map(|()| running.line().parse().unwrap());
    running.signal(Signal::STOP);
    kill_process(Pid::from_raw(supervisor).unwrap(), Signal::KILL).unwrap();
    running.signal(Signal::KILL);
    eventually(|| !is_alive(&program)).await;
}

#[tokio::test]
async fn a_registered_program_is_stopped_only_after_it_has_left_and_drained() {
    let eureka = Fleet::start(1).unwrap();
    eureka[0].respond(async |request| match request.method.as_str() {
        "POST" => Reply::status(204),
        _ => Reply::ok().body(r#"{"applications":{"application":[]}}"#),
    });
    let health = Fleet::start(1).unwrap();
    let project = Project::new(&format!(
        "spring.application.name=shop\neureka.client.service-url.defaultZone={}\n\
         riband.registration.health-url={}\nriband.registration.drain-time=300ms\n\
         riband.registration.heartbeat-interval=50ms",
        eureka[0].url("/eureka"),
        health[0].url("/health"),
    ));
    let script = "trap 'exit 5' TERM; echo ready; while :; do sleep 0.02; done";
    let mut running = project.start(&format!("--register 1 -- sh -c \"{script}\""));
    running.line();
    let has_seen = |method: &str| eureka.requests().iter().any(|it| it.method == method);
    eventually(|| has_seen("PUT")).await;

    let asked = std::time::Instant::now();
    running.signal(Signal::TERM);
    assert_eq!(running.process.wait().unwrap().code(), Some(5));
    assert!(has_seen("DELETE") && asked.elapsed().as_millis() >= 300);
}

#[test]
fn bad_input_gets_a_cause_and_a_hint_and_starts_nothing() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    let project = Project::new("hello.ribbon.listOfServers=127.0.0.1:1");
    project.write("cut.jar", "PK\x03\x04 and no more");
    project.write("port.properties", &format!("riband.services.hello.listen={port}"));
    for (arguments, status, cause) in [
        ("-- no-such-command", 127, "no such command"),
        ("-- ./report.sh", 126, "Permission denied"),
        ("-- ./java -jar missing.jar", 1, "cannot read the jar"),
        ("-- ./java -jar cut.jar", 1, "cannot read the jar"),
        ("--only helo -- touch ran", 2, "no service named \"helo\""),
        ("--register 1 -- touch ran", 1, "to register with"),
        (&format!("--register {port} -- touch ran"), 1, "is in use"),
        (&format!("--admin {port} -- touch ran"), 1, "in use"),
        ("--config port.properties -- touch ran", 1, "in use"),
    ] {
        let output = project.output(arguments);
        let log = stderr(&output);
        let line = |start| log.lines().find(|line| line.starts_with(start)).unwrap_or_default();
        assert!(
            line("error: ").contains(cause) && !line("hint: ").is_empty(),
            "{arguments}: {log}"
        );
        assert_eq!(output.status.code(), Some(status), "{arguments}");
        assert!(output.stdout.is_empty() && !Path::exists(&project.path("ran")), "{arguments}");
    }
}

#[test]
fn a_registry_that_is_down_or_silent_does_not_keep_the_program_from_starting() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    // Were a refusal waited out, the first case would take an hour.
    for (port, wait) in [(1, "1h"), (silent.local_addr().unwrap().port(), "50ms")] {
        let project = Project::new(&format!(
            "eureka.client.service-url.defaultZone=http://me:hunter2@127.0.0.1:{port}/eureka\n\
             riband.discovery.first-load-wait={wait}\nhello.ribbon.ReadTimeout=100"
        ));
        let mut running = project.start("-- ./java Main");
        assert!(!running.given().instances("hello").is_empty());
        let log = running.finish();
        assert!(log.contains("starting anyway") && !log.contains("hunter2"), "{log}");
    }
}

#[test]
fn a_script_that_starts_its_server_in_the_background_is_told_why_that_ends() {
    let project = Project::new("");
    for (script, is_warned) in [("sleep 30 &", true), ("sleep 0 & wait", false)] {
        let log = stderr(&project.output(&format!("-- sh -c '{script}'")));
        assert_eq!(log.contains("in the foreground"), is_warned, "{log}");
    }
}
