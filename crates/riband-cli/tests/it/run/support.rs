//! A folder to run riband in, and what its program is given.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Output, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;
use zip::write::SimpleFileOptions;

/// Prints its arguments and its environment, and lives until its input closes.
const REPORTER: &str = "echo \"ARGUMENTS=$*\"; env; echo END; cat >/dev/null\n";

pub(super) const BOOT_3: &[&str] =
    &["spring-boot-3.5.6", "spring-cloud-openfeign-core-4.3.0", "spring-retry-2.0.1"];

/// The line that lists a service.
pub(super) fn service(name: &str) -> String {
    format!("riband.services.{name}.instances=127.0.0.1:1\n")
}

pub(super) struct Project(TempDir);

impl Project {
    /// `./java` there only reports what it is given.
    pub(super) fn new(properties: &str) -> Self {
        let project = Self(TempDir::new().unwrap());
        project.write("application.properties", properties);
        project.write("report.sh", REPORTER);
        // A link, since a script that has just been written can be too busy to execute.
        symlink(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/run/java"), project.path("java"))
            .unwrap();
        project
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(super) fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    /// Writes `app.jar` as Spring Boot lays it out.
    pub(super) fn jar(&self, libraries: &[&str], resources: &[(&str, &str)]) {
        let mut jar = zip::ZipWriter::new(fs::File::create(self.path("app.jar")).unwrap());
        let libraries = libraries.iter().map(|name| (format!("lib/{name}.jar"), ""));
        let resources = resources.iter().map(|(name, text)| (format!("classes/{name}"), *text));
        for (name, text) in libraries.chain(resources) {
            jar.start_file(format!("BOOT-INF/{name}"), SimpleFileOptions::default()).unwrap();
            jar.write_all(text.as_bytes()).unwrap();
        }
        jar.finish().unwrap();
    }

    /// `riband run` with these arguments, quoted as for a shell.
    pub(super) fn command(&self, arguments: &str) -> Command {
        self.riband(&format!("run --threads=1 {arguments}"))
    }

    pub(super) fn riband(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_riband"));
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir(&self.0);
        command.args(shlex::split(arguments).unwrap());
        command
    }

    pub(super) fn output(&self, arguments: &str) -> Output {
        self.command(arguments).output().unwrap()
    }

    pub(super) fn start(&self, arguments: &str) -> Running {
        Running::start(&mut self.command(arguments))
    }
}

/// It is killed when dropped.
pub(super) struct Running {
    pub(super) process: Child,
    output: BufReader<ChildStdout>,
}

/// What the reporting program was given.
pub(super) struct Given(pub(super) BTreeMap<String, String>);

impl Running {
    pub(super) fn start(command: &mut Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = command.spawn().unwrap();
        Self { output: BufReader::new(process.stdout.take().unwrap()), process }
    }

    pub(super) fn line(&mut self) -> String {
        let mut line = String::new();
        assert!(self.output.read_line(&mut line).unwrap() > 0, "{}", self.finish());
        line.trim_end().to_owned()
    }

    pub(super) fn given(&mut self) -> Given {
        let lines = std::iter::repeat_with(|| self.line()).take_while(|line| line != "END");
        Given::parse(&lines.collect::<Vec<_>>().join("\n"))
    }

    /// Reads the log up to the first line with `text`.
    pub(super) fn await_log(&mut self, text: &str) {
        // Unbuffered, so that later lines are left for the next reader.
        let mut lines = BufReader::with_capacity(1, self.process.stderr.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().contains(text)), "the log lacks {text:?}");
    }

    pub(super) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    /// Closes the program's input, waits, and returns the log.
    pub(super) fn finish(&mut self) -> String {
        drop(self.process.stdin.take());
        let mut log = String::new();
        self.process.stderr.as_mut().unwrap().read_to_string(&mut log).unwrap();
        self.process.wait().unwrap();
        log
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

impl Given {
    pub(super) fn parse(lines: &str) -> Self {
        let pairs = lines.lines().filter_map(|line| line.split_once('='));
        Self(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
    }

    /// `SPRING_APPLICATION_JSON`, flattened as Spring does.
    pub(super) fn spring(&self) -> BTreeMap<String, String> {
        fn flatten(key: &str, value: &Value, flat: &mut BTreeMap<String, String>) {
            match value {
                Value::Object(map) => map.iter().for_each(|(name, child)| {
                    flatten(format!("{key}.{name}").trim_start_matches('.'), child, flat);
                }),
                Value::Array(items) => (items.iter().enumerate())
                    .for_each(|(at, item)| flatten(&format!("{key}[{at}]"), item, flat)),
                leaf => {
                    _ = flat.insert(key.into(), leaf.as_str().map_or(leaf.to_string(), Into::into));
                }
            }
        }
        let mut flat = BTreeMap::new();
        if let Some(json) = self.0.get("SPRING_APPLICATION_JSON") {
            flatten("", &serde_json::from_str(json).unwrap(), &mut flat);
        }
        flat
    }

    /// The services that have a URL, in capitals and separated by blanks.
    pub(super) fn services(&self) -> String {
        let names: Vec<_> = self.0.keys().filter_map(|it| it.strip_prefix("RIBAND_URL_")).collect();
        names.join(" ")
    }

    /// The URLs that Spring Cloud LoadBalancer is given for a service.
    pub(super) fn instances(&self, name: &str) -> Vec<String> {
        let start = format!("spring.cloud.discovery.client.simple.instances.{name}[");
        self.spring()
            .into_iter()
            .filter(|(key, _)| key.starts_with(&start))
            .map(|it| it.1)
            .collect()
    }

    /// Makes a call to the port of the service `hello`, and returns the status.
    pub(super) async fn call(&self, method: http::Method) -> u16 {
        self.call_with(method, ("accept", "*/*")).await
    }

    pub(super) async fn call_with(&self, method: http::Method, header: (&str, &str)) -> u16 {
        let request = riband::Client::new().request(method, &self.0["RIBAND_URL_HELLO"]);
        let request = request.header(header.0, header.1);
        let once = request.settings(riband::CallSettings::new().retry_enabled(false));
        once.send().await.unwrap().status().as_u16()
    }
}

pub(super) fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}
