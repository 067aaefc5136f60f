mod access;
mod failover;
mod positions;
mod publications;
mod rows;
mod slots;
mod snapshots;
mod types;
