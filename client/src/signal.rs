//! Ctrl-C and SIGTERM, for a program that commits its work before it ends.

use std::io;

/// A request to end the program.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Signal {
    /// Ctrl-C, or SIGINT.
    Interrupt,
    /// SIGTERM, which only Unix has.
    Terminate,
}

/// A listener for [`Signal`]s.
#[derive(Debug)]
pub struct Signals {
    #[cfg(unix)]
    unix: [tokio::signal::unix::Signal; 2],
    #[cfg(windows)]
    ctrl_c: tokio::signal::windows::CtrlC,
}

impl Signals {
    /// Starts listening, on a tokio runtime. From now on the signals no longer end the process, and none is missed.
    pub fn listen() -> io::Result<Self> {
        #[cfg(unix)]
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self {
            #[cfg(unix)]
            unix: [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?],
            #[cfg(windows)]
            ctrl_c: tokio::signal::windows::ctrl_c()?,
        })
    }

    /// Waits for the next one.
    #[cfg(unix)]
    pub async fn next(&mut self) -> Signal {
        let [interrupt, terminate] = &mut self.unix;
        tokio::select! {
            biased;
            _ = interrupt.recv() => Signal::Interrupt,
            _ = terminate.recv() => Signal::Terminate,
        }
    }

    /// Waits for the next one.
    #[cfg(windows)]
    pub async fn next(&mut self) -> Signal {
        self.ctrl_c.recv().await;
        Signal::Interrupt
    }
}
