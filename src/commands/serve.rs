//! `hobble serve`: runs the dashboard until a signal, or prints a new link to the one that is running.

use std::io::{self, IsTerminal};
use std::sync::mpsc;

use crate::error::Result;
use hobble_policy::Explain;
use hobble_web::{Dashboard, Host, Keys, Link};
use serde_json::json;

use super::Context;
use crate::output::{self, aside, warn};
use crate::terminal::stop_on_signals;

#[derive(clap::Args)]
#[command(
    after_help = "A link signs in one browser. If the dashboard is running already, this prints a new one."
)]
pub(crate) struct Args {
    /// Open this run's page: an id, the start of one, or `last`
    run: Option<String>,
    /// On 127.0.0.1 [default: 8642, or any free one]
    #[arg(long)]
    port: Option<u16>,
    /// Print the link, but open no browser
    #[arg(long)]
    no_open: bool,
    /// Only print the bearer token for scripts
    #[arg(long, exclusive = true)]
    token: bool,
    /// Only end every sign-in, link and token
    #[arg(long, exclusive = true)]
    sign_out: bool,
    /// Print the link, the port and the token as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args, context: Context) -> Result<()> {
    let (machine, places) = (&context.machine, &context.machine.places);
    if args.sign_out {
        Keys::new(places).revoke_all()?;
        aside("Every browser is signed out, and every link and token has ended.");
        return Ok(());
    }
    if args.token {
        return output::result(&Keys::new(places).script_token()?);
    }
    let find = |name: &String| {
        context.with_catalog(|catalog| Ok(catalog.find(&context.run_name(name)?, &context.project())?.id))
    };
    let run = args.run.as_ref().map(find).transpose()?;
    let announce = |port: u16| {
        let link = Link::new(places, port, run.as_ref())?.to_string();
        let token = args.json.then(|| Keys::new(places).script_token()).transpose()?;
        let json = token.map(|token| json!({"url": link, "port": port, "token": token}).to_string());
        output::result(&json.unwrap_or(link))?;
        if !args.no_open
            && io::stdout().is_terminal()
            && let Err(error) = Link::new(places, port, run.as_ref())?.open(machine)
        {
            warn(&error.explain());
        }
        Result::<_>::Ok(())
    };
    if let Some(port) =
        hobble_broker::served_port(places).filter(|port| args.port.is_none_or(|own| own == *port))
    {
        announce(port)?;
        aside("The dashboard is running already. That link signs in one more browser.");
        return Ok(());
    }
    let (stop, (wake, woken)) = (stop_on_signals()?, mpsc::channel());
    stop.on_trigger(move || wake.send(()).unwrap_or_default());
    let dashboard = Dashboard::start(machine.clone(), args.port, Host::Serve, run.as_ref())?;
    announce(dashboard.port())?;
    aside("That link signs in one browser. Ctrl-C stops the dashboard, and no run.");
    Ok(woken.recv()?)
}
