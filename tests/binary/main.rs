//! Tests of the built binary, against servers that they start on loopback.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod actions;
mod answers;
mod bad_input;
mod chat;
mod claude_code;
mod follow_ups;
mod layers;
mod mcp;
mod proposals;
mod providers;
mod reading;
mod runs;
mod scripts;
mod serving;
mod setup;
mod shell;
mod skills;
mod support;
mod tickets;
mod web;
mod writing;
