//! A TCP relay that can fall silent without closing anything, as a lost network does.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

pub struct Proxy {
    pub port: u16,
    target: Arc<AtomicU16>,
    /// Connections that were made before the latest cut pass nothing more.
    cuts: Arc<AtomicUsize>,
    is_cut_off: Arc<AtomicBool>,
    /// `None` while each connection is closed at once.
    clients: Arc<Mutex<Option<Vec<TcpStream>>>>,
}

impl Proxy {
    pub fn to(target: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let clients = Arc::new(Mutex::new(Some(Vec::new())));
        let target = Arc::new(AtomicU16::new(target));
        let proxy = Self {
            port,
            target: target.clone(),
            cuts: Arc::default(),
            is_cut_off: Arc::default(),
            clients: clients.clone(),
        };
        let (cuts, is_cut_off) = (proxy.cuts.clone(), proxy.is_cut_off.clone());
        std::thread::spawn(move || {
            let mut unanswered = Vec::new();
            for client in listener.incoming().map_while(Result::ok) {
                if is_cut_off.load(SeqCst) {
                    unanswered.push(client);
                    continue;
                }
                let mut open = clients.lock().unwrap();
                let Some(open) = open.as_mut() else { continue };
                let Ok(server) = TcpStream::connect(("127.0.0.1", target.load(SeqCst))) else { continue };
                open.push(client.try_clone().unwrap());
                relay(client.try_clone().unwrap(), server.try_clone().unwrap(), cuts.clone());
                relay(server, client, cuts.clone());
            }
        });
        proxy
    }

    /// The open connections stay as they are.
    pub fn redirect(&self, target: u16) {
        self.target.store(target, SeqCst);
    }

    pub fn silence_open_connections(&self) {
        self.cuts.fetch_add(1, SeqCst);
    }

    /// Silences the new connections too, until `mend`.
    pub fn cut_off(&self) {
        self.is_cut_off.store(true, SeqCst);
        self.silence_open_connections();
    }

    /// Closes each connection, until `mend`.
    pub fn close(&self) {
        for client in self.clients.lock().unwrap().take().into_iter().flatten() {
            let _ = client.shutdown(Shutdown::Both);
        }
    }

    pub fn mend(&self) {
        self.clients.lock().unwrap().get_or_insert_default();
        self.is_cut_off.store(false, SeqCst);
    }
}

fn relay(mut from: TcpStream, mut to: TcpStream, cuts: Arc<AtomicUsize>) {
    let _ = to.set_nodelay(true);
    let born = cuts.load(SeqCst);
    std::thread::spawn(move || {
        let mut buffer = [0; 16 << 10];
        loop {
            let count = from.read(&mut buffer).unwrap_or(0);
            if cuts.load(SeqCst) != born {
                // Closing would tell the other side.
                return std::mem::forget((from, to));
            }
            if count == 0 || to.write_all(&buffer[..count]).is_err() {
                let _ = to.shutdown(Shutdown::Both);
                return;
            }
        }
    });
}
