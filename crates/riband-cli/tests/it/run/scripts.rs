//! Applications that a script, Maven or Gradle starts.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;

use http::Method;
use riband_fleet::Fleet;

use super::support::{BOOT_3, Given, Project, service, stderr};

/// `lib/app-1.0.jar`, which has the service `base`, and `prod` under that profile.
fn project() -> Project {
    let project = Project::new("");
    let with_port = |name, port| format!("{}riband.services.{name}.listen={port}", service(name));
    let (base, prod) = (with_port("base", 7001), with_port("prod", 7002));
    let files = [("application.properties", &*base), ("application-prod.properties", &prod)];
    project.jar(BOOT_3, &files);
    fs::create_dir(project.path("lib")).unwrap();
    fs::rename(project.path("app.jar"), project.path("lib/app-1.0.jar")).unwrap();
    append_to_jar(&project, "lib/app-1.0.jar", "shop/Main.class", "");
    project.write("bin/settings.sh", "STAGE=prod\n");
    project
}

fn append_to_jar(project: &Project, jar: &str, name: &str, text: &str) {
    let file = fs::File::options().read(true).write(true).open(project.path(jar)).unwrap();
    let mut jar = zip::ZipWriter::new_append(file).unwrap();
    jar.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
    jar.write_all(text.as_bytes()).unwrap();
    jar.finish().unwrap();
}

/// What Spring would be told if `command` ran with `script` in `bin/start`, and the log.
fn inspect(project: &Project, script: &str, command: &str) -> (Given, String) {
    project.write("bin/start", &format!("#!/usr/bin/env sh\n{script}\n"));
    fs::set_permissions(project.path("bin/start"), PermissionsExt::from_mode(0o755)).unwrap();
    let mut command = project.command(&format!("--print-env -- {command}"));
    let output = command.env("SHOP_OPTS", "-Dspring.profiles.active=prod").output().unwrap();
    assert!(output.status.success(), "{}", stderr(&output));
    (Given::parse(&String::from_utf8_lossy(&output.stdout)), stderr(&output))
}

#[test]
fn the_jar_and_the_profiles_are_found_in_a_start_script() {
    const GENERATED: &str = r#"
APP_HOME=$( cd "${0%/*}/.." && pwd -P ) || exit
CLASSPATH=$APP_HOME/lib/app-1.0.jar:$APP_HOME/lib/other-2.jar
if [ -n "$JAVA_HOME" ]; then JAVACMD=$JAVA_HOME/bin/java; else JAVACMD=java; fi
if "$cygwin"; then CLASSPATH=$( cygpath --path "$CLASSPATH" ); fi
DEFAULT_JVM_OPTS='"-Xmx1g"'
set -- -classpath "$CLASSPATH" shop.Main "$@"
eval "set -- $( echo "$DEFAULT_JVM_OPTS $JAVA_OPTS $SHOP_OPTS" | xargs -n1 )" '"$@"'
exec "$JAVACMD" "$@""#;
    const WITH_FUNCTIONS: &str = r#"
usage() {
    cat <<'END'
Don't run java -jar other.jar --spring.profiles.active=dev yourself.
END
}
OPTIONS="-Xms1g"  # It's enough.
[ -n "$DEBUG" ] && OPTIONS="$OPTIONS -Xdebug"
start() {
    $(which java) -version 2>&1
    nohup $(which java) $OPTIONS -Deureka.instance.hostname=`hostname` \
        -jar ../lib/app-*.jar --spring.profiles.active=${STAGE:-prod} >> app.log 2>&1 &
}
cd "$(dirname "$0")"
case "$1" in start) start ;; *) usage ;; esac"#;
    let project = project();
    let passing_on = "exec java -jar lib/app-1.0.jar \"$@\"";
    for (script, command, expected) in [
        (passing_on, "bin/start", "BASE"),
        (passing_on, "bin/start --spring.profiles.active=prod", "BASE PROD"),
        (passing_on, "env SPRING_PROFILES_ACTIVE=prod bin/start", "BASE PROD"),
        (passing_on, "sh -c 'export SPRING_PROFILES_ACTIVE=prod; exec bin/start'", "BASE PROD"),
        (
            "exec java $SHOP_OPTS -jar \"$(dirname \"$0\")/../lib/app-1.0.jar\"",
            "bash bin/start",
            "BASE PROD",
        ),
        (
            ". $(dirname $0)/settings.sh\njava -jar lib/*.jar --spring.profiles.active=$STAGE",
            "bin/start",
            "BASE PROD",
        ),
        (
            "O=-Xmx1g; O+=\" -Dspring.profiles.active=prod\"; java $O -jar lib/app-1.0.jar",
            "bash bin/start",
            "BASE PROD",
        ),
        (
            "f() { shift; }; shift; java -jar lib/app-1.0.jar --spring.profiles.active=$1",
            "bin/start up prod",
            "BASE PROD",
        ),
        (passing_on, "bash --norc -euo pipefail bin/start", "BASE"),
        (passing_on, "bash --rcfile none +x +o history bin/start", "BASE"),
        (passing_on, "sh -c 'set +a; SPRING_PROFILES_ACTIVE=prod; bin/start'", "BASE"),
        (passing_on, "sh -c 'sh -ac true; SPRING_PROFILES_ACTIVE=prod; bin/start'", "BASE"),
        (passing_on, "bash -o pipefail -ce 'exec bin/start'", "BASE"),
        (passing_on, "sh -c 'set -ea; SPRING_PROFILES_ACTIVE=prod; bin/start'", "BASE PROD"),
        (
            passing_on,
            "sh -c 'set -o allexport; SPRING_PROFILES_ACTIVE=prod; bin/start'",
            "BASE PROD",
        ),
        ("exec \"$@\"", "bin/start java -jar lib/app-1.0.jar", "BASE"),
        (GENERATED, "bin/start", "BASE PROD"),
        (WITH_FUNCTIONS, "bin/start start", "BASE PROD"),
    ] {
        let (given, log) = inspect(&project, script, command);
        assert_eq!(given.services(), expected, "{script}\n{command}\n{log}");
        assert!(!given.instances("base").is_empty(), "{script}\n{log}");
        // Only the jar tells that there is no Ribbon.
        assert!(given.spring().keys().all(|key| !key.contains("ribbon")), "{script}");
    }
}

#[test]
fn a_script_may_be_saved_as_windows_does_and_need_not_name_its_interpreter() {
    let project = project();
    let script = "exec java \\\n  -Dspring.profiles.active=prod \\\n  -jar lib/app-1.0.jar";
    for text in [script.to_owned(), format!("\u{feff}#!/bin/sh\n{script}").replace('\n', "\r\n")] {
        project.write("start.sh", &text);
        assert_eq!(inspect(&project, "", "./start.sh").0.services(), "BASE PROD", "{text:?}");
    }
}

#[test]
fn the_jar_with_the_main_class_and_the_folders_in_its_manifest_are_read() {
    let project = project();
    project.write("lib/a-library-1.jar", "");
    let extra = format!("{}riband.services.extra.listen=7003", service("extra"));
    project.write("conf/application-extra.properties", &extra);
    append_to_jar(&project, "lib/app-1.0.jar", "META-INF/MANIFEST.MF", "Class-Path: ../conf/\n");
    for start in [
        "-cp 'bin:lib/*' shop.Main",
        "-cp lib/a-library-1.jar:lib/app-1.0.jar shop.Main",
        "-jar lib/app-1.0.jar",
    ] {
        let (given, log) =
            inspect(&project, "", &format!("java {start} --spring.profiles.active=extra"));
        assert_eq!(given.services(), "BASE EXTRA", "{start}\n{log}");
    }
}

#[test]
fn a_profile_that_maven_fills_in_leaves_every_service_to_spring() {
    let project = Project::new(&format!("{}riband.services.a.listen=7001", service("a")));
    project.write("pom.xml", "<project/>");
    project.write("src/main/resources/application.properties", "spring.profiles.active=@env@");
    let (given, log) = inspect(&project, "", "mvn spring-boot:run");
    assert!(given.spring().is_empty() && log.contains("as it runs"), "{log}");
    let (given, log) = inspect(&project, "", "mvn spring-boot:run -Dspring-boot.run.profiles=dev");
    assert!(!given.instances("a").is_empty(), "{log}");
}

#[test]
fn a_script_that_may_choose_other_configuration_leaves_every_service_to_spring() {
    const JAVA: &str = "java -jar lib/app-1.0.jar";
    let project = project();
    project.write("lib/config/application.yml", "");
    for script in [
        format!("{JAVA} --spring.profiles.active=$(cat stage)"),
        format!("if test -f x; then S=a; else S=b; fi; {JAVA} --spring.profiles.active=$S"),
        format!("if test -f x; then {JAVA} --spring.profiles.active=a; else {JAVA}; fi"),
        format!("test -f x && O=--spring.profiles.active=a\n{JAVA} $O"),
        format!("export EUREKA_URL=`cat url`; {JAVA}"),
        format!("export $(cat .env); {JAVA}"),
        format!("eval \"$(secrets)\"; {JAVA}"),
        format!("read -r S < stage; {JAVA} --spring.profiles.active=$S"),
        format!("if test -f x; then java -jar other.jar; else {JAVA}; fi"),
        "J=lib/app-1.0.jar; test -f x && J=other.jar; java -jar $J".to_owned(),
        "java $(cat options) -jar lib/app-1.0.jar".to_owned(),
        "cd lib; java -jar app-1.0.jar".to_owned(),
    ] {
        let (given, log) = inspect(&project, &script, "bin/start");
        assert!(given.spring().is_empty() && log.contains("as it runs"), "{script}\n{log}");
    }
}

#[test]
fn a_variable_that_only_the_script_knows_does_not_keep_the_application_from_starting() {
    let project = Project::new("");
    project.jar(BOOT_3, &[("application.properties", "riband.services.a.instances=${HOSTS}")]);
    let (given, log) =
        inspect(&project, "export HOSTS=$(cat hosts); java -jar app.jar", "bin/start");
    assert!(given.spring().is_empty() && log.contains("needs ${HOSTS}"), "{log}");
}

#[tokio::test]
async fn a_forwarded_origin_is_refused_only_if_the_script_does_not_start_java() {
    let fleet = Fleet::start(1).unwrap();
    let project = Project::new(&format!("hello.ribbon.listOfServers={}", fleet.list_of_servers()));
    project.jar(BOOT_3, &[]);
    for (script, status) in [("exec ./java -jar app.jar", 200), ("exec sh report.sh", 403)] {
        project.write("start.sh", script);
        let mut running = project.start("-- sh start.sh");
        let origin = ("origin", "https://shop.test");
        assert_eq!(running.given().call_with(Method::GET, origin).await, status, "{script}");
    }
}

#[tokio::test]
async fn a_modules_build_file_tells_that_it_is_a_gateway() {
    let fleet = Fleet::start(1).unwrap();
    let project = Project::new(&format!("hello.ribbon.listOfServers={}", fleet.list_of_servers()));
    for (starter, status) in [("gateway", 200), ("openfeign", 400)] {
        project.write("shop/pom.xml", &format!("<artifactId>spring-cloud-starter-{starter}"));
        let mut running = project.start("-- sh report.sh mvn -pl shop spring-boot:run");
        let control_header = ("riband-retries", "many");
        assert_eq!(running.given().call_with(Method::GET, control_header).await, status);
    }
}
