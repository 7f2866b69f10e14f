//! `riband call` and `riband demo`, run as a user would.

use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};
use std::time::Duration;

use riband_fleet::{Fleet, Reply};
use tempfile::TempDir;

struct Shell {
    fleet: Fleet,
    folder: TempDir,
}

struct Outcome {
    status: i32,
    stdout: String,
    stderr: String,
}

impl Shell {
    /// A folder whose `application.properties` lists two instances, taken in turn.
    fn new() -> Self {
        let (fleet, folder) = (Fleet::start(2).unwrap(), tempfile::tempdir().unwrap());
        let servers = fleet.list_of_servers();
        let properties = format!(
            "hello-service.ribbon.listOfServers={servers}\nriband.default.rule=round-robin"
        );
        std::fs::write(folder.path().join("application.properties"), properties).unwrap();
        Self { fleet, folder }
    }

    fn command(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_riband"));
        command.current_dir(&self.folder).env_clear();
        command
    }

    fn run(&self, args: &[&str]) -> Outcome {
        let output = self.command().args(args).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let status = output.status.code().unwrap();
        Outcome { status, stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

const URL: &str = "http://hello-service/hello";

#[test]
fn the_body_goes_to_stdout_and_the_attempts_to_stderr() {
    let shell = Shell::new();
    shell.fleet[0].kill();
    let quiet = shell.run(&["call", "hello-service/hello"]);
    assert_eq!((quiet.status, &*quiet.stdout, &*quiet.stderr), (0, "B", ""));

    let told = shell.run(&["call", "-v", "-i", URL]);
    assert!(told.stdout.starts_with("HTTP/1.1 200 OK\r\n") && told.stdout.ends_with("\r\n\r\nB"));
    let attempts: Vec<_> = told.stderr.lines().filter(|line| line.contains("attempt ")).collect();
    assert!(attempts[0].contains("could not connect") && attempts[1].contains(": 200 after"));

    shell.fleet.iter().for_each(|instance| instance.kill());
    let failed = shell.run(&["call", URL]);
    assert!(failed.stderr.contains("os error"), "the cause is printed: {}", failed.stderr);
}

#[test]
fn data_and_headers_follow_curl() {
    let shell = Shell::new();
    std::fs::write(shell.folder.path().join("data"), "b=2\r\n").unwrap();
    shell.run(&["call", URL, "-d", "a=1", "-d", "@data", "-H", "X-A: 1", "-H", "X-Empty;"]);
    shell.run(&["call", URL, "-X", "PUT", "--data-binary", "@data", "-H", "Content-Type:"]);

    let [form, file] = &shell.fleet.requests()[..] else { panic!("two requests were made") };
    assert_eq!((form.method.as_str(), &*form.text()), ("POST", "a=1&b=2"));
    assert_eq!(form.header("content-type"), Some("application/x-www-form-urlencoded"));
    assert_eq!((form.header("x-a"), form.header("x-empty")), (Some("1"), Some("")));
    assert_eq!((file.method.as_str(), &*file.text()), ("PUT", "b=2\r\n"));
    assert_eq!((file.header("content-type"), file.header("content-length")), (None, Some("5")));
}

#[test]
fn an_error_status_fails_only_with_f_and_then_writes_nothing() {
    let shell = Shell::new();
    shell.fleet.always(Reply::status(404).body("gone"));
    let saved = shell.folder.path().join("saved");
    let failed = shell.run(&["call", "-f", "-o", "saved", URL]);
    assert!(failed.status == 1 && failed.stderr.contains("404") && !saved.exists());

    assert_eq!(shell.run(&["call", "-o", "saved", URL]).status, 0);
    assert_eq!(std::fs::read_to_string(saved).unwrap(), "gone");
}

#[test]
fn a_cut_off_body_fails() {
    let shell = Shell::new();
    shell.fleet.always(Reply::ok().body("abcd").cut_after(2));
    let outcome = shell.run(&["call", URL]);
    assert!(outcome.status == 1 && outcome.stderr.contains("cut off"), "{}", outcome.stderr);
}

#[test]
fn bad_input_gets_a_cause_and_a_hint() {
    let shell = Shell::new();
    shell.fleet.iter().for_each(riband_fleet::Instance::kill);
    for (args, status, cause) in [
        (&["http://helo-service/"][..], 1, "hello-service"),
        (&["http://"], 1, "malformed"),
        (&[URL], 1, "could not connect"),
        (&[URL, "-H", "token-without-a-name"], 2, "header number 1"),
        (&[URL, "-d", "@missing"], 1, "missing"),
    ] {
        let outcome = shell.run(&[&["call"], args].concat());
        let lines: Vec<_> = outcome.stderr.lines().collect();
        assert_eq!((outcome.status, lines.len()), (status, 2), "{lines:?}");
        assert!(lines[0].starts_with("error: ") && lines[0].contains(cause), "{lines:?}");
        assert!(lines[1].starts_with("hint: "), "{lines:?}");
    }
}

#[test]
fn the_demo_shows_every_call_surviving_and_its_curl_line_works() {
    let shell = Shell::new();
    let mut demo =
        shell.command().args(["demo", "--serve"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(demo.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut shown = String::new();
    let curl = lines.by_ref().inspect(|line| shown += line).find(|line| line.contains("curl "));
    let url = curl.as_deref().and_then(|curl| curl.rsplit(' ').next()).unwrap_or_default();
    let answer = shell.run(&["call", "-H", "Host: hello-service", url]);
    demo.kill().unwrap();
    demo.wait().unwrap();

    for part in ["A could not connect ->", "B read timeout ->", "C 503 ->", " 90 of 90 calls"] {
        assert!(shown.contains(part), "{part} is not in {shown}");
    }
    assert!(answer.stdout.starts_with("Hello World from "), "{}", answer.stderr);
}

#[test]
fn a_name_without_any_configuration_points_to_the_missing_file() {
    let shell = Shell::new();
    std::fs::remove_file(shell.folder.path().join("application.properties")).unwrap();
    let outcome = shell.run(&["call", "http://hello-service/hello"]);
    assert_eq!(outcome.status, 1);
    assert!(outcome.stderr.contains("found no configuration file"), "{}", outcome.stderr);
}

#[test]
fn no_output_may_be_one_of_the_inputs() {
    let shell = Shell::new();
    let (config, body) = (shell.folder.path().join("application.properties"), "body.json");
    std::fs::write(shell.folder.path().join(body), "{}").unwrap();
    for output in ["application.properties", body] {
        let refused = shell.run(&["call", "hello-service/", "-d", "@body.json", "-o", output]);
        assert_eq!(refused.status, 2, "{}", refused.stderr);
        assert!(refused.stderr.contains("--output would write over"), "{}", refused.stderr);
    }
    for key in ["riband.discovery.cache-file", "riband.telemetry.access-log"] {
        let text = format!("{key}=application.properties");
        std::fs::write(&config, &text).unwrap();
        for command in ["call", "instances"] {
            let refused = shell.run(&[command, "hello-service"]);
            assert!(refused.stderr.contains(&format!("{key} would write")), "{}", refused.stderr);
        }
        assert_eq!(std::fs::read_to_string(&config).unwrap(), text);
    }
    assert!(shell.fleet.requests().is_empty());
}

#[test]
fn max_time_covers_the_whole_transfer() {
    let shell = Shell::new();
    shell.fleet.always(Reply::ok().body("x".repeat(600)).trickle(1, Duration::from_millis(100)));
    let outcome = shell.run(&["call", "-m", "2", "http://hello-service/"]);
    assert_eq!(outcome.status, 1, "{}", outcome.stderr);
    assert!(outcome.stderr.contains("--max-time") && outcome.stdout.starts_with('x'));
}

#[test]
fn max_time_holds_while_nobody_reads_the_output() {
    let shell = Shell::new();
    shell.fleet.always(Reply::ok().body("x".repeat(4 << 20)));
    let mut command = shell.command();
    command.args(["call", "-m", "2", URL]).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut call = command.spawn().unwrap();
    let mut unread = call.stdout.take().unwrap();
    // If the limit is ignored, closing the pipe ends the call with success.
    std::thread::spawn(move || {
        unread.read_exact(&mut [0]).unwrap();
        std::thread::sleep(Duration::from_secs(30));
    });
    let output = call.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("--max-time"));
}

#[test]
fn max_time_holds_while_the_error_message_is_blocked_too() {
    let shell = Shell::new();
    shell.fleet.always(Reply::ok().body("x".repeat(4 << 20)));
    let (_unread, pipe) = std::io::pipe().unwrap();
    let mut command = shell.command();
    command.args(["call", "-i", "-m", "2", URL]).stdout(pipe.try_clone().unwrap()).stderr(pipe);
    let (sender, exit) = std::sync::mpsc::channel();
    std::thread::spawn(move || sender.send(command.status().unwrap()));
    assert_eq!(exit.recv_timeout(Duration::from_secs(30)).unwrap().code(), Some(1));
}

#[cfg(unix)]
#[test]
fn non_blocking_pipes_are_waited_for() {
    use std::io::{Write, pipe};

    let (shell, body) = (Shell::new(), "x".repeat(4 << 20));
    shell.fleet.always(Reply::ok().body(body.clone()));
    let ((stdin, mut input), (mut output, stdout)) = (pipe().unwrap(), pipe().unwrap());
    rustix::io::ioctl_fionbio(&stdin, true).unwrap();
    rustix::io::ioctl_fionbio(&stdout, true).unwrap();
    let arguments = ["call", "-d", "@-", URL];
    let mut call = shell.command().args(arguments).stdin(stdin).stdout(stdout).spawn().unwrap();

    std::thread::sleep(Duration::from_millis(500));
    input.write_all(b"a=1").unwrap();
    drop(input);
    let mut written = vec![0];
    output.read_exact(&mut written).unwrap();
    std::thread::sleep(Duration::from_millis(200));
    output.read_to_end(&mut written).unwrap();
    assert!(call.wait().unwrap().success());
    assert_eq!((written.len(), &*shell.fleet.requests()[0].text()), (body.len(), "a=1"));
}

#[test]
fn settings_meant_for_services_neither_repeat_nor_hide_a_failed_post() {
    let shell = Shell::new();
    let file = shell.folder.path().join("application.properties");
    let more = "\nribbon.OkToRetryOnAllOperations=true\nribbon.retryableStatusCodes=503\n\
        riband.default.fallback.body=fine\nriband.default.headers.x-one=1\n\
        riband.services.hello-service.headers.x-two=2";
    std::fs::write(&file, std::fs::read_to_string(&file).unwrap() + more).unwrap();
    shell.fleet.always(Reply::status(503));
    for (url, attempts, headers) in [
        (&*shell.fleet[0].url("/"), 1, [None, None]),
        ("http://hello-service/", 3, [Some("1"), Some("2")]),
    ] {
        shell.fleet.clear_requests();
        assert_eq!(shell.run(&["call", "-f", "-d", "a=1", url]).status, 1);
        let requests = shell.fleet.requests();
        assert_eq!(requests.len(), attempts, "{url}");
        assert_eq!(["x-one", "x-two"].map(|name| requests[0].header(name)), headers);
    }
}

#[test]
fn counts_and_waits_are_limited_as_in_the_library() {
    let shell = Shell::new();
    let file = shell.folder.path().join("application.properties");
    let more = "\nriband.default.retry.unavailable.max-retries=4\n\
        riband.default.retry.unavailable.interval=1ms\n\
        riband.services.hello-service.retry.max-attempts=2";
    std::fs::write(&file, std::fs::read_to_string(&file).unwrap() + more).unwrap();
    for (reply, method, attempts) in
        [(Reply::status(503), "POST", 2), (Reply::status(429).header("retry-after", "5"), "GET", 1)]
    {
        shell.fleet.clear_requests();
        shell.fleet.always(reply);
        assert_eq!(shell.run(&["call", "-f", "-X", method, "hello-service/"]).status, 1);
        assert_eq!(shell.fleet.requests().len(), attempts, "{method}");
    }

    shell.fleet[0].kill();
    let refused = shell.run(&["call", "-v", &shell.fleet[0].url("/")]);
    assert_eq!(refused.stderr.matches("* attempt ").count(), 3, "{}", refused.stderr);
}

#[test]
fn a_long_max_time_lifts_the_default_read_timeout() {
    let shell = Shell::new();
    shell.fleet.always(Reply::ok().body("late").delay(std::time::Duration::from_secs(31)));
    let outcome = shell.run(&["call", "-m", "120", "-d", "a=1", "hello-service/"]);
    assert_eq!((outcome.status, &*outcome.stdout), (0, "late"), "{}", outcome.stderr);
}
