//! `riband simulate`.

use std::fs;
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

const RETRY_EVERYTHING: &str = "\
hello.ribbon.listOfServers=a:1,b:1,c:1
hello.ribbon.ReadTimeout=1000
hello.ribbon.OkToRetryOnAllOperations=true
hello.ribbon.MaxAutoRetriesNextServer=2
hello.ribbon.MaxAutoRetries=1
hello.ribbon.NFLoadBalancerRuleClassName=com.netflix.loadbalancer.RoundRobinRule
";

struct Project(TempDir);

impl Project {
    fn new(config: &str) -> Self {
        Self(TempDir::new().unwrap()).with("application.properties", config)
    }

    fn with(self, name: &str, text: &str) -> Self {
        fs::write(self.0.path().join(name), text).unwrap();
        self
    }

    fn run(&self, arguments: &str) -> Output {
        let mut command = Command::new(env!("CARGO_BIN_EXE_riband"));
        command.current_dir(&self.0).arg("simulate").args(arguments.split(' ')).output().unwrap()
    }

    fn json(&self, arguments: &str) -> Value {
        let output = self.run(&format!("--json {arguments}"));
        assert!(output.status.success(), "{output:?}");
        serde_json::from_slice(&output.stdout).unwrap()
    }

    #[track_caller]
    fn assert_fails(&self, arguments: &str, status: i32, message: &str) {
        let output = self.run(arguments);
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(status), "{stderr}");
        assert!(stderr.contains(message), "{stderr}");
    }
}

#[test]
fn shows_repeated_posts_and_names_the_line_that_causes_them() {
    let project = Project::new(RETRY_EVERYTHING);
    let hang = &project.json("--scenario hang")["scenarios"][0];
    assert_eq!(hang["description"], "1 of 3 instances hangs for 5 s");
    assert!(hang["yours"]["repeated_writes"].as_u64() > Some(5), "{hang}");
    assert_eq!(hang["other"]["repeated_writes"], 0);

    let text = String::from_utf8(project.run("--scenario hang").stdout).unwrap();
    let first = text.lines().find(|line| line.starts_with("1. ")).unwrap();
    assert!(first.starts_with("1. Remove hello.ribbon.OkToRetryOnAllOperations ("), "{text}");
    assert!(first.ends_with("application.properties:3)"), "{text}");
}

#[test]
fn repeated_posts_show_even_when_balancing_avoids_one_hung_instance() {
    let project = Project::new("ribbon.ReadTimeout=1000\nribbon.OkToRetryOnAllOperations=true");
    let all_hang = &project.json("--scenario all-hang --rate 100")["scenarios"][0];
    assert!(all_hang["yours"]["repeated_writes"].as_u64() > Some(5), "{all_hang}");
    assert_eq!(all_hang["other"]["repeated_writes"], 0);
}

#[test]
fn a_long_read_timeout_gets_a_run_that_outlasts_it() {
    let project = Project::new(&RETRY_EVERYTHING.replace("=1000", "=20000"));
    let hang = &project.json("--scenario hang --rate 30")["scenarios"][0];
    assert_eq!([&hang["duration_ms"], &hang["give_up_ms"]], [80_000.0, 60_000.0]);
    assert!(hang["yours"]["repeated_writes"].as_u64() > Some(0), "{hang}");
}

#[test]
fn one_seed_gives_the_same_bytes_in_any_folder() {
    let run = |seed| {
        let project = Project::new(RETRY_EVERYTHING);
        let config = project.0.path().display();
        project.run(&format!("--json --scenario flaky --rate 200 --seed {seed} -c {config}")).stdout
    };
    assert!(run(7).starts_with(b"{"));
    assert_eq!(run(7), run(7));
    assert_ne!(run(7)[100..], run(8)[100..]);
}

#[test]
fn a_limit_fails_the_run_until_the_advice_is_taken() {
    let gate = "--scenario hang --rate 200 --max-repeated-writes 0";
    Project::new(RETRY_EVERYTHING).assert_fails(gate, 1, "hang: repeated writes are");
    let mended = Project::new(&RETRY_EVERYTHING.replace("Operations=true", "Operations=false"));
    assert!(mended.run(gate).status.success());
    mended.assert_fails("--scenario outage --max-failed 1%", 1, "and the limit is 1%");
}

#[test]
fn the_key_that_is_advised_for_a_service_with_dots_is_one_that_riband_reads() {
    let config = "riband.services[api.example.com].instances=a:1,b:1,c:1\n";
    let advice = |config: &str| Project::new(config).json("--scenario stragglers")["advice"].take();
    let key = "riband.services[api.example.com].hedge.enabled=true";
    assert_eq!(advice(config)[0]["change"], format!("Set {key}"));
    assert!(!advice(&format!("{config}{key}")).to_string().contains("hedge.enabled"));
}

#[test]
fn compares_with_another_configuration() {
    let project = Project::new("").with("old.properties", "riband.default.retry.enabled=false");
    let report = project.json("--scenario crash --rate 200 --vs old.properties");
    assert_eq!(report["compared_with"], "old.properties");
    let failed = |side: &str| report["scenarios"][0][side]["failed"].as_u64().unwrap();
    assert!(failed("yours") < failed("other"), "{report}");
}

#[test]
fn faults_keep_their_proportion_in_a_fleet_of_any_size() {
    for (instances, description) in [
        (1, "The only instance is down for 5 s"),
        (2, "1 of 2 instances is down for 5 s"),
        (40, "30 of 40 instances are down for 5 s"),
    ] {
        let report = Project::new("")
            .json(&format!("--scenario most-down --rate 200 --instances {instances}"));
        assert_eq!(report["scenarios"][0]["description"], description);
    }
}

#[test]
fn a_scenarios_words_stay_text_in_the_page_and_the_terminal() {
    let scenario =
        "\u{feff}name = '<img src=x>'\r\ndescription = \"\\\"\\u001b[2J\"\r\nrate = 20\r\n";
    let project = Project::new("").with("own.toml", scenario);
    let output = project.run("--scenario own.toml --html page.html");
    assert!(output.status.success() && !output.stdout.contains(&0x1b), "{output:?}");
    let page = fs::read_to_string(project.0.path().join("page.html")).unwrap();
    assert!(page.contains(r#"title="&#34; [2J">&#60;img src=x&#62;</a>"#));
    assert!(!page.contains("<img"));
}

#[test]
fn mistakes_get_a_cause_and_a_hint() {
    let project = Project::new("a.ribbon.listOfServers=a:1\nb.ribbon.listOfServers=b:1")
        .with("bad.toml", "\nrat = 5");
    project.assert_fails("--seed 1", 2, "--service with one of: a, b, default");
    project.assert_fails("--service c", 2, "names no service \"c\"");
    project.assert_fails("--service A --scenario hung", 2, "hang");
    project.assert_fails("--service a --scenario bad.toml", 1, "line 2: unknown field `rat`");
    project.assert_fails("--service a --latency 20", 2, "with its unit");
    project.assert_fails("--service a --max-failed 5", 2, "such as 0.5%");
    project.assert_fails("--service a --rate 1e7", 2, "rate × duration");
}

#[test]
fn the_list_keeps_each_name_apart_from_its_description() {
    let listed = String::from_utf8(Project::new("").run("--list").stdout).unwrap();
    let names: Vec<_> = listed.lines().filter_map(|line| line.split(' ').next()).collect();
    for scenario in riband_sim::scenario::Scenario::all_built_in() {
        assert!(names.contains(&scenario.name.as_str()), "{listed}");
    }
}

#[test]
fn the_report_is_never_written_over_an_input() {
    let inputs = [
        ("application.properties", "spring.config.import=more.yml"),
        ("more.yml", "ribbon.ReadTimeout: 1000"),
        ("old.properties", ""),
        ("own.toml", "rate = 20"),
    ];
    let project = inputs.iter().fold(Project::new(""), |all, (name, text)| all.with(name, text));
    let folder = project.0.path();
    fs::hard_link(folder.join("more.yml"), folder.join("link.html")).unwrap();
    for output in ["./application.properties", "link.html", "old.properties", "own.toml"] {
        let arguments = format!("--scenario own.toml --vs old.properties --html {output}");
        project.assert_fails(&arguments, 2, "--html would write over");
    }
    for (name, text) in inputs {
        assert_eq!(fs::read_to_string(folder.join(name)).unwrap(), text);
    }
}

#[test]
fn advice_names_every_line_to_remove_and_promises_what_the_edited_file_gives() {
    let lines = [
        "ribbon.OkToRetryOnAllOperations=true",
        "hello.ribbon.ReadTimeout=1000",
        "hello.ribbon.OkToRetryOnAllOperations=true",
    ];
    let arguments = "--scenario all-hang --rate 100 --html page.html";
    let project = Project::new(&lines.join("\n"));
    let advice = &project.json(arguments)["advice"][0];
    let both = "Remove hello.ribbon.OkToRetryOnAllOperations and ribbon.OkToRetryOnAllOperations";
    assert_eq!(advice["change"], both);
    assert!(advice["effects"][0].as_str().unwrap().ends_with(" to 0."), "{advice}");
    let page = fs::read_to_string(project.0.path().join("page.html")).unwrap();
    assert!(page.contains("application.properties:3 and "), "the page lacks the lines");
    assert!(page.contains("application.properties:1</p>") && page.contains(r#"id="legend""#));

    let edited = Project::new(lines[1]).json(arguments);
    assert_eq!(edited["scenarios"][0]["yours"]["repeated_writes"], 0);
}

#[test]
fn a_key_that_only_implies_a_setting_is_not_advised_to_take_its_value() {
    let config = "\
hystrix.command.default.execution.isolation.thread.timeoutInMilliseconds=3000
hystrix.command.default.circuitBreaker.sleepWindowInMilliseconds=60000
hystrix.command.default.circuitBreaker.errorThresholdPercentage=10";
    let advice = Project::new(config).json("--scenario outage --rate 200")["advice"].take();
    assert_eq!(advice[0]["change"], "Set riband.default.breaker.enabled=false", "{advice}");
}
