//! One member of a real etcd.

use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Launch, free_port, http_send, output_of, wait_until};

pub struct Etcd {
    pub port: u16,
    home: TempDir,
    flags: String,
    child: Option<Child>,
}

fn program(name: &str) -> Command {
    let servers = std::env::var("LOGWAKE_TEST_SERVERS").expect("run the tests with ./dev test");
    Command::new(Path::new(&servers).join("etcd/bin").join(name))
}

impl Etcd {
    pub fn start() -> Self {
        let etcd = Self::group(1).remove(0);
        // Killed before its first election, it would never have one.
        etcd.ctl("endpoint health");
        etcd
    }

    /// Members that need a majority of themselves.
    pub fn group(size: usize) -> Vec<Self> {
        let peers: Vec<_> = (0..size).map(|_| format!("http://127.0.0.1:{}", free_port())).collect();
        let all: Vec<_> = peers.iter().enumerate().map(|(name, url)| format!("{name}={url}")).collect();
        let member = |(name, url)| {
            let own = format!("--name {name} --listen-peer-urls {url} --initial-advertise-peer-urls {url}");
            let flags = format!("{own} --initial-cluster {}", all.join(","));
            let mut member =
                Self { port: free_port(), home: tempfile::tempdir().unwrap(), flags, child: None };
            member.launch();
            member
        };
        peers.iter().enumerate().map(member).collect()
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn launch(&mut self) {
        self.launch_with("http", "");
    }

    pub fn launch_with(&mut self, scheme: &str, more: &str) {
        let url = format!("{scheme}://127.0.0.1:{}", self.port);
        let flags = format!("{} --listen-client-urls {url} --advertise-client-urls {url} {more}", self.flags);
        let mut command = program("etcd");
        command.current_dir(self.home.path()).args(flags.split_whitespace()).stderr(Stdio::null());
        self.child = Some(command.launch().expect("run the tests with ./dev test"));
        wait_until("etcd listens", || TcpStream::connect(("127.0.0.1", self.port)).is_ok());
    }

    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.kill().unwrap();
            child.wait().unwrap();
        }
    }

    /// Each key that has no lease, with its value. Both are in base64.
    pub fn contents(&self) -> Value {
        let all: Value = self.ctl("get --prefix / --write-out json").parse().unwrap();
        let lasting = all["kvs"].as_array().unwrap().iter().filter(|entry| entry["lease"].is_null());
        lasting.map(|entry| json!({ "key": entry["key"], "value": entry["value"] })).collect()
    }

    pub fn restore(&self, contents: &Value) {
        for entry in contents.as_array().unwrap() {
            let answer = http_send(self.port, "POST /v3/kv/put HTTP/1.0\r\n", &entry.to_string()).unwrap();
            assert_eq!(answer.0, 200, "{}", answer.1);
        }
    }

    #[track_caller]
    pub fn ctl(&self, arguments: &str) -> String {
        let arguments =
            format!("--endpoints {} --dial-timeout 30s --command-timeout 30s {arguments}", self.url());
        output_of(program("etcdctl").args(arguments.split_whitespace()))
    }
}

impl Drop for Etcd {
    fn drop(&mut self) {
        self.kill();
    }
}
