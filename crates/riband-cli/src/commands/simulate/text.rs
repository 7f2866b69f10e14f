//! The results on a terminal.

use std::io::{self, Write};

use clap::builder::styling::{AnsiColor, Style};

use super::report::{COLUMNS, Cell, Difference, GLOSSARY, Report};
use super::words;

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const WIDTH: usize = 96;

pub(super) fn write(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let fleet = report.common_fleet();
    match &fleet {
        Some(fleet) => writeln!(out, "{BOLD}{}{BOLD:#}: {fleet}\n", report.service)?,
        None => writeln!(out, "{BOLD}{}{BOLD:#}\n", report.service)?,
    }
    let name_width = report
        .scenarios
        .iter()
        .map(|comparison| comparison.name.chars().count())
        .fold(8, usize::max);
    for comparison in &report.scenarios {
        writeln!(out, "{:<name_width$}  {DIM}{}{DIM:#}", comparison.name, comparison.description)?;
        if fleet.is_none() {
            writeln!(
                out,
                "{:name_width$}  {DIM}{}{DIM:#}",
                "",
                words::fleet(&comparison.scenario)
            )?;
        }
    }
    writeln!(out)?;
    write_table(out, report, name_width)?;

    let other = report.other_in_full();
    let legend = match report.differs() {
        true => format!(
            "In brackets, where they differ: {other}. A ! marks where yours are clearly worse."
        ),
        false => format!("The figures are the same for {other}."),
    };
    writeln!(out, "\n{DIM}{}{DIM:#}", wrap(&format!("{legend} {GLOSSARY}"), ""))?;
    write_advice(out, report)
}

fn write_table(out: &mut impl Write, report: &Report, name_width: usize) -> io::Result<()> {
    let rows: Vec<_> = report.scenarios.iter().map(|comparison| comparison.cells()).collect();
    let other = |cell: &Cell| cell.other.as_ref().map_or(String::new(), |it| format!("({it})"));
    let widths: [_; 6] = std::array::from_fn(|column| {
        let cells = || rows.iter().map(|row| &row[column]);
        let yours = cells().map(|cell| cell.yours.len()).fold(COLUMNS[column].len(), usize::max);
        (yours, cells().map(|cell| other(cell).len()).fold(0, usize::max))
    });

    let mut head = format!("{:<name_width$}", "Scenario");
    for (title, (yours, others)) in COLUMNS.iter().zip(widths) {
        head += &format!(" {title:>yours$} {:others$}", "");
    }
    writeln!(out, "{BOLD}{}{BOLD:#}", head.trim_end())?;
    for (comparison, row) in report.scenarios.iter().zip(&rows) {
        write!(out, "{:<name_width$}", comparison.name)?;
        for (cell, (yours, others)) in row.iter().zip(widths) {
            let (style, mark) = match cell.difference {
                Difference::Worse => (AnsiColor::Red.on_default().bold(), '!'),
                Difference::Better => (AnsiColor::Green.on_default(), ' '),
                Difference::Similar => (Style::new(), ' '),
            };
            write!(out, " {style}{:>yours$}{mark}{style:#}", cell.yours)?;
            write!(out, "{DIM}{:<others$}{DIM:#}", other(cell))?;
        }
        writeln!(out)?;
    }
    Ok(())
}

fn write_advice(out: &mut impl Write, report: &Report) -> io::Result<()> {
    writeln!(out, "\n{BOLD}What to change{BOLD:#}")?;
    if report.advice.is_empty() {
        writeln!(out, "Nothing: no change that was tried made a clear difference.")?;
    }
    for (advice, number) in report.advice.iter().zip(1..) {
        write!(out, "{number}. {BOLD}{}{BOLD:#}", advice.change)?;
        match &advice.location {
            Some(location) => writeln!(out, " {DIM}({location}){DIM:#}")?,
            None => writeln!(out)?,
        }
        writeln!(out, "{}", wrap(&format!("{} {}", advice.why, advice.effects.join(" ")), "   "))?;
    }
    Ok(())
}

fn wrap(text: &str, indent: &str) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut().filter(|line| line.len() + word.len() < WIDTH) {
            Some(line) => line.extend([" ", word]),
            None => lines.push(format!("{indent}{word}")),
        }
    }
    lines.join("\n")
}
