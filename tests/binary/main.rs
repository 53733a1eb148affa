//! Tests of the built binary, against servers that they start on loopback.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod actions;
mod answers;
mod api;
mod asking;
mod bad_input;
mod board;
mod chat;
mod claude_code;
mod endurance;
mod follow_ups;
mod gardening;
mod layers;
mod mcp;
mod monitoring;
mod notifying;
mod own_tickets;
mod proposals;
mod providers;
mod reading;
mod reports;
mod resuming;
mod runs;
mod scripts;
mod services;
mod serving;
mod setup;
mod shell;
mod skills;
mod support;
mod tickets;
mod upkeep;
mod versioning;
mod watcher;
mod web;
mod writing;
