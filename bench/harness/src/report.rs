//! Where results are kept, and how they reach the manual.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::programs::repository;

/// The options that both benchmarks have.
#[derive(clap::Args)]
pub struct Output {
    /// The folder where results accumulate [default: target/bench]
    #[arg(long, value_name = "FOLDER")]
    results: Option<PathBuf>,
    /// Measure nothing: only report the results there are
    #[arg(long)]
    pub report_only: bool,
    /// Also write the figures into docs/
    #[arg(long)]
    publish: bool,
}

/// The pages of the manual that have places for a report's parts.
const PAGES: [&str; 2] = ["docs/benchmarks.md", "docs/benchmarks/tables.md"];

/// A part of a report, and the name of its place in one of the [`PAGES`].
pub type Section = (&'static str, String);

impl Output {
    fn path(&self, file: &str) -> PathBuf {
        self.results.clone().unwrap_or_else(|| repository().join("target/bench")).join(file)
    }

    /// Reads the records saved so far.
    pub fn load<T: DeserializeOwned>(&self, file: &str) -> Result<Vec<T>> {
        let path = self.path(file);
        match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            read => serde_json::from_slice(&read?).with_context(|| path.display().to_string()),
        }
    }

    /// Saves records, so that a run that is cut short keeps them.
    pub fn save<T: Serialize>(&self, file: &str, records: &[T]) -> Result<()> {
        write(self.path(file), &json_lines(records)?)
    }

    /// Writes a finished file among the results and, if asked to publish, into docs/benchmarks/.
    pub fn attach(&self, file: &str, text: &str) -> Result<()> {
        if self.publish {
            write(repository().join("docs/benchmarks").join(file), text)?;
        }
        write(self.path(file), text)
    }

    /// Prints a report, writes it among the results and, if asked to publish, into the manual.
    pub fn present(&self, file: &str, sections: &[Section]) -> Result<()> {
        let texts: Vec<_> = sections.iter().map(|(_, text)| text.as_str()).collect();
        let report = texts.join("\n");
        print!("{report}");
        write(self.path(file), &report)?;
        if self.publish { sections.iter().try_for_each(publish) } else { Ok(()) }
    }
}

fn publish(section: &Section) -> Result<()> {
    for path in PAGES.map(|page| repository().join(page)) {
        if let Some(page) = fill(&fs::read_to_string(&path)?, section) {
            return write(path, &page);
        }
    }
    bail!("none of {PAGES:?} has the marks for {}", section.0)
}

/// A JSON array with one record on each line.
pub fn json_lines<T: Serialize>(records: &[T]) -> Result<String> {
    let lines = records.iter().map(serde_json::to_string).collect::<Result<Vec<_>, _>>()?;
    Ok(format!("[\n{}\n]\n", lines.join(",\n")))
}

fn write(path: PathBuf, text: &str) -> Result<()> {
    fs::create_dir_all(path.parent().context("a file has a folder")?)?;
    let draft = path.with_extension("draft");
    fs::write(&draft, text)?;
    fs::rename(draft, &path).with_context(|| path.display().to_string())
}

/// Replaces what stands between `<!-- name -->` and `<!-- /name -->`.
fn fill(page: &str, (name, text): &Section) -> Option<String> {
    let (open, close) = (format!("<!-- {name} -->"), format!("<!-- /{name} -->"));
    let (before, rest) = page.split_once(&open)?;
    let (_, after) = rest.split_once(&close)?;
    Some(format!("{before}{open}\n\n{text}\n{close}{after}"))
}

/// A Markdown table whose first row is its head. Columns after the first `labels` are figures.
pub fn table(labels: usize, rows: &[Vec<String>]) -> String {
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).fold(2, usize::max);
    let widths: Vec<_> = (0..rows[0].len()).map(width).collect();
    let line = |cell: &dyn Fn(usize, usize) -> String| {
        let cells: Vec<_> =
            widths.iter().enumerate().map(|(column, &width)| cell(column, width)).collect();
        format!("| {} |\n", cells.join(" | "))
    };
    let mut lines = Vec::new();
    for row in rows {
        lines.push(line(&|column, width| match column < labels {
            true => format!("{:<width$}", row[column]),
            false => format!("{:>width$}", row[column]),
        }));
    }
    let rule = |column, width| format!("{:->width$}", if column < labels { "" } else { ":" });
    lines.insert(1, line(&rule));
    lines.concat()
}

/// A row of a [`table`].
pub fn row<const N: usize>(
    first: [&str; N],
    rest: impl IntoIterator<Item = String>,
) -> Vec<String> {
    first.into_iter().map(str::to_owned).chain(rest).collect()
}

/// A rounded number with its thousands set apart.
pub fn whole(number: f64) -> String {
    match number.round() as u64 {
        small @ ..1000 => small.to_string(),
        large => format!("{},{:03}", whole((large / 1000) as f64), large % 1000),
    }
}

/// How a target fared, if it could be judged.
pub fn verdict(holds: Option<bool>) -> &'static str {
    holds.map_or("not measured", |holds| if holds { "holds" } else { "**missed**" })
}

/// The rows of a [`table`] that have this verdict.
fn rows_with_verdict(table: &str, holds: bool) -> Vec<&str> {
    table.lines().filter(|row| row.contains(verdict(Some(holds)))).collect()
}

/// Says how many of the `things` in a [`table`] hold, and repeats the rows that do not.
pub fn misses(table: &str, things: &str) -> String {
    let (held, missed) = (rows_with_verdict(table, true).len(), rows_with_verdict(table, false));
    let count = format!("{held} of {} {things} hold.\n", held + missed.len());
    if missed.is_empty() {
        return count;
    }
    let rows: Vec<_> = table.lines().take(2).chain(missed).collect();
    format!("{count}\n{}\n", rows.join("\n"))
}

/// The machine, as a report names it.
pub fn hardware() -> String {
    let processors = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let models: Vec<_> = processors
        .lines()
        .filter_map(|line| line.strip_prefix("model name")?.split_once(": "))
        .collect();
    let model = models.first().map_or("an unnamed processor", |(_, model)| model);
    format!("{} cores of {model}", models.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn filling_replaces_only_the_marked_place() {
        let page = "a\n<!-- t -->\nold\n<!-- /t -->\nb";
        let filled = fill(page, &("t", "new\n".into())).unwrap();
        assert_eq!(filled, "a\n<!-- t -->\n\nnew\n\n<!-- /t -->\nb");
        assert!(fill(page, &("other", String::new())).is_none());
    }

    #[test]
    fn only_missed_rows_are_repeated() {
        let rows = [("Name", None), ("a", Some(true)), ("b", Some(false))];
        let rows = rows.map(|(name, holds)| row([name, verdict(holds)], []));
        let text = misses(&table(1, &rows), "targets");
        assert!(text.starts_with("1 of 2 targets hold.\n\n| Name"), "{text}");
        assert!(text.contains("| b ") && !text.contains("| a "), "{text}");
    }

    #[test]
    fn tables_align_figures_to_the_right() {
        let rows = [row(["Name", "Bad"], []), row(["a"], [whole(12_004.6)])];
        assert_eq!(table(1, &rows), "| Name |    Bad |\n| ---- | -----: |\n| a    | 12,005 |\n");
    }
}
