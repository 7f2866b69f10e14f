//! `riband completions` and `riband man`.

use std::process::{Command, Output};

fn riband(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_riband"));
    command.args(arguments);
    command
}

fn printed(arguments: &[&str]) -> String {
    let Output { status, stdout, .. } = riband(arguments).output().unwrap();
    assert!(status.success(), "{arguments:?}");
    String::from_utf8(stdout).unwrap()
}

#[test]
fn each_shells_script_knows_the_commands_and_their_options() {
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let script = printed(&["completions", shell]);
        assert!(script.contains("proxy") && script.contains("listen"), "{shell}");
    }
    assert_eq!(riband(&["completions", "csh"]).output().unwrap().status.code(), Some(2));
}

#[test]
fn there_is_a_page_for_riband_and_for_each_command() {
    assert!(printed(&["man"]).contains(".TH riband 1"));

    let folder = tempfile::tempdir().unwrap();
    let pages = folder.path().join("man1");
    printed(&["man", "--output", pages.to_str().unwrap()]);
    let proxy = pages.join("riband-proxy.1");
    assert!(std::fs::read_to_string(&proxy).unwrap().contains(r"\-\-listen"));

    let into_a_file = riband(&["man", "--output", proxy.to_str().unwrap()]).output().unwrap();
    assert_eq!(into_a_file.status.code(), Some(1));
}

#[test]
fn a_closed_pipe_ends_them_quietly() {
    for arguments in [&["completions", "bash"][..], &["man"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let Output { status, stderr, .. } = riband(arguments).stdout(writer).output().unwrap();
        assert!(status.success() && stderr.is_empty(), "{arguments:?}");
    }
}
