//! `riband run`, with shell scripts as programs. `interop/` has real Java, terminals and PID 1.

mod process;
mod programs;
mod scripts;
mod spring;
mod support;
