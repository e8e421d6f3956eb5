//! `hobble serve`: runs the dashboard until a signal, or prints a new link to the one that is running.

use std::io::{self, IsTerminal};
use std::sync::mpsc;

use crate::error::Result;
use hobble_broker::{Machine, Served};
use hobble_journal::RunId;
use hobble_policy::{Explain, Places};
use hobble_web::{Dashboard, Devices, Host, Keys, Link};
use qrcodegen::{QrCode, QrCodeEcc};
use serde_json::json;

use super::Context;
use crate::output::{self, aside, local_time, note, shown, warn};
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
    /// Only list the browsers that are signed in
    #[arg(long, conflicts_with_all = ["run", "port", "no_open"])]
    devices: bool,
    /// Only sign out that device, or end every sign-in, link and token
    #[arg(long, exclusive = true, value_name = "DEVICE")]
    sign_out: Option<Option<String>>,
    /// Print the link, the port and the token, or the devices, as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args, context: Context) -> Result<()> {
    let (machine, places) = (&context.machine, &context.machine.places);
    if let Some(device) = &args.sign_out {
        return sign_out(places, device.as_deref());
    }
    if args.devices {
        return list_devices(places, args.json);
    }
    if args.token {
        return output::result(&Keys::new(places).script_token()?);
    }
    let find = |name: &String| {
        context.with_catalog(|catalog| Ok(catalog.find(&context.run_name(name)?, &context.project())?.id))
    };
    let run = args.run.as_ref().map(find).transpose()?;
    let running = hobble_broker::served(places);
    if let Some(served) = running.filter(|served| args.port.is_none_or(|own| own == served.port)) {
        announce(args, machine, &served, run.as_ref())?;
        aside("The dashboard is running already. That link signs in one more browser.");
        return Ok(());
    }
    let (stop, (wake, woken)) = (stop_on_signals()?, mpsc::channel());
    stop.on_trigger(move || wake.send(()).unwrap_or_default());
    let dashboard = Dashboard::start(machine.clone(), args.port, Host::Serve, run.as_ref())?;
    announce(args, machine, dashboard.served(), run.as_ref())?;
    aside("That link signs in one browser. Ctrl-C stops the dashboard, and no run.");
    Ok(woken.recv()?)
}

fn announce(args: &Args, machine: &Machine, served: &Served, run: Option<&RunId>) -> Result<()> {
    let (places, is_terminal) = (&machine.places, io::stdout().is_terminal());
    if served.public != machine.settings.dashboard_url {
        note("`dashboard_url` is not in effect: only the first `hobble serve` reads it, when it starts");
    }
    if let Some(public) = &served.public {
        aside(&format!(
            "Your proxy for {} must lead to {}",
            public.origin(),
            shown(&places.dashboard_socket())
        ));
        // It outlasts this process and works from afar, so it stays out of logs.
        if is_terminal && !args.json {
            let link = Link::new(places, public.origin(), run)?.to_string();
            output::result(&format!("{}On one other device: {link}\n", qr_code(&link)?))?;
        }
    }
    let link = Link::new(places, &served.origin(), run)?.to_string();
    let token = args.json.then(|| Keys::new(places).script_token()).transpose()?;
    let json = token.map(|token| json!({"url": link, "port": served.port, "token": token}).to_string());
    output::result(&json.unwrap_or(link))?;
    if !args.no_open
        && is_terminal
        && let Err(error) = Link::new(places, &served.origin(), run)?.open(machine)
    {
        warn(&error.explain());
    }
    Ok(())
}

/// Two rows of modules to a line. It is black on white in any theme, since not every camera reads the reverse.
fn qr_code(text: &str) -> io::Result<String> {
    const MARGIN: i32 = 4;
    let code = QrCode::encode_text(text, QrCodeEcc::Low).map_err(io::Error::other)?;
    let side = -MARGIN..code.size() + MARGIN;
    let mut picture = String::new();
    for y in side.clone().step_by(2) {
        picture.push_str("\x1b[38;5;16;48;5;231m");
        picture.extend(side.clone().map(|x| match (code.get_module(x, y), code.get_module(x, y + 1)) {
            (true, true) => '█',
            (true, false) => '▀',
            (false, true) => '▄',
            (false, false) => ' ',
        }));
        picture.push_str("\x1b[0m\n");
    }
    Ok(picture)
}

fn list_devices(places: &Places, as_json: bool) -> Result<()> {
    let devices = Devices::new(places).list()?;
    if as_json {
        return output::json(&devices);
    }
    if devices.is_empty() {
        aside("No browser is signed in.");
        return Ok(());
    }
    let row = |[id, browser, since, used, at]: [&str; 5]| {
        output::result(&format!("{id:8}  {browser:20}  {since:12}  {used:12}  {at}"))
    };
    row(["DEVICE", "BROWSER", "SIGNED IN", "LAST USED", "AT"])?;
    for device in &devices {
        let [since, used] = [device.signed_in, device.last_used].map(|time| local_time(time, "%b %d %H:%M"));
        let at = if device.is_local() { "this machine" } else { &device.origin };
        row([&device.id, &device.browser, &since, &used, at])?;
    }
    Ok(())
}

fn sign_out(places: &Places, device: Option<&str>) -> Result<()> {
    if let Some(id) = device {
        Devices::new(places).sign_out(id)?;
        aside("That device is signed out.");
    } else {
        Keys::new(places).revoke_all()?;
        aside("Every browser is signed out, and every link and token has ended.");
    }
    Ok(())
}
