//! A real llama-server, through the program's own `serve`.

use std::process::{Child, Command, Stdio};

pub struct LlamaServer {
    child: Child,
    pub port: u16,
}

impl LlamaServer {
    pub fn start(model: &str, args: &[&str]) -> Self {
        let free = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        Self::on(free, model, args)
    }

    /// Returns once it listens. The program itself waits while the model loads.
    pub fn on(port: u16, model: &str, args: &[&str]) -> Self {
        let mut serve = Command::new(env!("CARGO_BIN_EXE_maraging-loop"));
        // The program under test has another home, where it would not find the key.
        serve.args(["serve", "--yes", "--no-key", "--model", model, "--port", &port.to_string()]).args(args);
        // Its threads spin while they wait for each other, which is ruinous beside other tests.
        serve.env("LLAMA_ARG_THREADS", "1");
        let mut server = Self { child: serve.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap(), port };
        // There is no deadline, as the first use fetches the model.
        while std::net::TcpStream::connect(server.url()).is_err() {
            assert!(server.child.try_wait().unwrap().is_none(), "{serve:?} failed; run it to see why");
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
        server
    }

    pub fn url(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }
}

impl Drop for LlamaServer {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
