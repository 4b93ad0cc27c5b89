//! Help and shell completions. Nothing here opens a connection.

use std::process::Command;

use crate::support::*;

#[test]
fn the_help_of_every_command_has_examples_of_it() {
    let (mut pending, mut seen) = (vec![String::new()], Vec::new());
    while let Some(command) = pending.pop() {
        let words: Vec<_> = command.split_whitespace().collect();
        let help = Walfeed::command(&words).arg("--help").exits_with(0).stdout();

        let examples = help.split_once("Examples:").unwrap_or_default().1;
        assert!(
            examples.contains(&format!("walfeed{command} ")),
            "walfeed{command} has no example"
        );

        let listed = help.split_once("Commands:\n").unwrap_or_default().1;
        let entries = listed.lines().take_while(|line| !line.is_empty());
        let names = entries.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
        let names = names.filter(|name| !matches!(*name, "" | "help"));
        pending.extend(names.map(|name| format!("{command} {name}")));
        seen.push(command);
    }
    assert!(seen.contains(&" run".into()) && seen.contains(&" check".into()), "{seen:?}");
}

#[test]
fn bash_completes_commands_flags_and_values() {
    let script = Walfeed::command(&["completions", "bash"]).exits_with(0).home().read("stdout");
    let home = Scratch::new("completions");
    let path = home.write("walfeed.bash", script);
    let complete = |line: &str| {
        let program = r#"source "$1"; COMP_WORDS=($2); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
                         _walfeed walfeed "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#;
        let output = Command::new("bash").args(["-c", program, "bash", &path, line]).output();
        String::from_utf8(output.unwrap().stdout).unwrap().trim().to_owned()
    };

    assert_eq!(complete("walfeed che"), "check");
    assert_eq!(complete("walfeed check --print"), "--print-sql");
    assert_eq!(complete("walfeed run --delivery at"), "at-least-once");
    for shell in ["zsh", "fish", "powershell", "elvish"] {
        assert!(
            Walfeed::command(&["completions", shell]).exits_with(0).stdout().contains("print-sql")
        );
    }
}
