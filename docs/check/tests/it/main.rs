//! Checks the links and the samples in the Markdown files.

mod links;
mod page;
mod samples;
