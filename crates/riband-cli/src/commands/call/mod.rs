//! `riband call`: one call, with curl's options.

mod request;
mod stdio;

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use riband::{Attempt, Client, ErrorKind, Method, RequestBuilder, Response, StopReason};
use riband_core::policy::timeout;

use crate::config::{self, ConfigArgs};
use crate::failure::{self, Failure};
use crate::inputs::{self, Inputs};
use crate::logging;

const EXAMPLES: &str = "\
Examples:
  riband call --config application.yml http://hello-service/hello
  riband call -v -H 'Content-Type: application/json' -d '{\"id\":7}' http://orders/orders
  riband call -f -o report.pdf https://example.com/report.pdf";

/// Make one call, and write the response's body to standard output
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// A service's URL, such as http://hello-service/hello, or an ordinary one
    url: String,

    #[command(flatten)]
    config: ConfigArgs,

    /// The method [default: GET, or POST with data]
    #[arg(short = 'X', long = "request", value_name = "METHOD")]
    method: Option<Method>,

    /// A header, as 'Name: value'. Repeat it for more
    #[arg(short = 'H', long = "header", value_name = "HEADER")]
    headers: Vec<String>,

    /// Form data, or @FILE without its line breaks. Repeats are joined with &
    #[arg(short, long, allow_hyphen_values = true)]
    data: Vec<String>,

    /// The body exactly as given, or @FILE; @- is standard input
    #[arg(long, value_name = "DATA", conflicts_with = "data", allow_hyphen_values = true)]
    data_binary: Option<String>,

    /// Write the response's status and headers too
    #[arg(short, long)]
    include: bool,

    /// Write to a file in place of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// On a 4xx or a 5xx, write nothing and exit with 1
    #[arg(short, long)]
    fail: bool,

    /// The most seconds that the whole transfer may take
    #[arg(short, long, value_name = "SECONDS", value_parser = seconds)]
    max_time: Option<Duration>,

    /// Tell each attempt, and the configuration's warnings, on standard error
    #[arg(short, long)]
    verbose: bool,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode, Failure> {
    let loaded = args.config.loader().load()?;
    if args.verbose {
        failure::print_diagnostics(&loaded.warnings);
    }
    inputs::check_outputs(&loaded)?;
    let file = args.output.clone().filter(|path| path.as_os_str() != "-");
    if let Some(output) = &file {
        let data = args.data.iter().chain(&args.data_binary);
        let data_files = data.filter_map(|data| data.strip_prefix('@'));
        Inputs::of(&loaded).and(data_files).refuse_to_overwrite("--output", output)?;
    }
    let is_unconfigured = config::is_blank(&loaded);
    let client = Client::builder().settings(loaded.settings).build()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    // Dropping the runtime would wait for a name look-up that the call gave up on.
    let runtime = &*Box::leak(Box::new(runtime));

    let mut request = runtime.block_on(request::build(&client, args))?;
    let (limit, began) = (args.max_time.and_then(timeout), Instant::now());
    if let Some(limit) = limit {
        request = request.timeout(limit);
    }
    let response = runtime.block_on(send(request, args, is_unconfigured))?;
    let includes_head = args.include;
    let transfer = move || runtime.block_on(write(response, file, includes_head));
    match limit {
        Some(limit) => finish_within(limit.saturating_sub(began.elapsed()), transfer)?,
        None => transfer()?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Returns the response, unless it is a failure for this command.
async fn send(
    request: RequestBuilder,
    args: &Args,
    is_unconfigured: bool,
) -> Result<Response, Failure> {
    let result = request.send().await;
    if args.verbose {
        match &result {
            Ok(response) => tell(response.attempts(), Some(response.stop_reason())),
            Err(error) => tell(error.attempts(), error.stop_reason()),
        }
    }
    let response = result.map_err(|error| match error.hint() {
        _ if is_unconfigured && error.kind() == ErrorKind::UnknownService => {
            Failure::new(error).hint(config::NO_FILE)
        }
        Some(_) => Failure::from(error),
        None => Failure::new(error).hint(
            "check that the servers named are up, and the timeouts that `riband check` shows",
        ),
    })?;
    if args.fail {
        response.error_for_status_ref()?;
    }
    Ok(response)
}

/// Writes to `file`, or else to standard output.
async fn write(
    mut response: Response,
    file: Option<PathBuf>,
    includes_head: bool,
) -> Result<(), Failure> {
    let mut output: Box<dyn Write> = match file {
        Some(path) => Box::new(File::create(&path).map_err(|cause| {
            Failure::new(format!("the call was made, but {path:?} cannot be written: {cause}"))
                .hint("give -o a file in a folder that exists")
        })?),
        None => Box::new(stdio::stdout()?),
    };
    if includes_head {
        output.write_all(&head(&response))?;
    }
    loop {
        output.flush()?;
        let Some(chunk) = response.chunk().await? else { return Ok(()) };
        output.write_all(&chunk)?;
    }
}

/// Runs `transfer` on a thread of its own, since no timer can interrupt a write to a full pipe. If
/// the time passes, that thread ends with the process.
fn finish_within(
    time: Duration,
    transfer: impl FnOnce() -> Result<(), Failure> + Send + 'static,
) -> Result<(), Failure> {
    let (sender, outcome) = mpsc::channel();
    thread::Builder::new().spawn(move || sender.send(transfer()))?;
    outcome.recv_timeout(time).map_err(|error| match error {
        RecvTimeoutError::Timeout => {
            // Standard error may be the same full pipe, and the log's writer never waits for it.
            logging::start();
            Failure::new("the time limit passed before the whole response was written")
                .hint("raise --max-time")
        }
        RecvTimeoutError::Disconnected => Failure::new("the transfer's thread panicked"),
    })?
}

fn tell(attempts: &[Attempt], reason: Option<StopReason>) {
    let mut stderr = io::stderr().lock();
    for (index, attempt) in attempts.iter().enumerate() {
        _ = writeln!(stderr, "* attempt {} to {attempt}", index + 1);
    }
    if let Some(reason) = reason.filter(|&reason| reason != StopReason::Answered) {
        _ = writeln!(stderr, "* no further attempt: {reason}");
    }
}

fn head(response: &Response) -> Vec<u8> {
    let mut head = format!("{:?} {}\r\n", response.version(), response.status()).into_bytes();
    for (name, value) in response.headers() {
        head.extend([name.as_ref(), &b": "[..], value.as_bytes(), b"\r\n"].concat());
    }
    head.extend(b"\r\n");
    head
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|number| Duration::try_from_secs_f64(number).ok());
    seconds.ok_or("write a number of seconds, such as 2 or 0.5")
}
