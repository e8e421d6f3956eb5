//! The dashboard's views, each through a whole flow in Chromium.

mod home;
mod phone;
mod review;
mod run;
mod task;
