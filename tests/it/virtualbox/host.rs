//! A project on a computer with the stand-in on its PATH.

use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::model_server::{Answer, ModelServer};
use crate::support::{HELLO, Project, Ran, repository};

pub const GOAL: &str = "print hello on VGA";

/// The interpreter itself: a version manager's wrapper would cost more than each call does.
static PYTHON: LazyLock<String> = LazyLock::new(|| {
    let output = Command::new("python3").args(["-c", "import sys; print(sys.executable)"]).output().unwrap();
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
});

pub struct Host {
    /// Every VM ends when this lock does.
    _lifeline: File,
    pub project: Project,
    pub has_vm: bool,
}

impl Host {
    /// VirtualBox has no VM, so QEMU is chosen.
    pub fn qemu() -> Self {
        let project = Project::new();
        let (root, source) = (project.home(), repository().join("tests/it/virtualbox/stand_in"));
        let script = format!(
            "#!{} -IS\nimport sys\nsys.path.insert(0, {source:?})\nimport vboxmanage\nvboxmanage.main({root:?})\n",
            *PYTHON
        );
        for program in ["VBoxManage", "sudo", "setfacl"] {
            let path = project.write(root.join("bin").join(program), &script);
            std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755)).unwrap();
        }
        let lifeline = File::create(root.join("lifeline")).unwrap();
        lifeline.lock().unwrap();
        let host = Self { _lifeline: lifeline, project, has_vm: false };
        host.configure("");
        host
    }

    /// The real program, with settings and a service of the test's own.
    pub fn real() -> Self {
        let host = Self::qemu();
        std::fs::remove_dir_all(host.path("bin")).unwrap();
        host.configure("backend = 'virtualbox'");
        host
    }

    /// Writes the user's config, with time enough for a loaded computer.
    pub fn configure(&self, toml: &str) {
        self.project.user_config(&format!("timeout_seconds = 120\n{toml}"));
    }

    /// There is a VM named agentos, with an image of the user's in its drive and settings that suit no kernel.
    pub fn with_users_vm() -> Self {
        let mut host = Self::qemu();
        let image = host.project.write(host.path("my \"old\" image.iso"), [0; 4096]);
        host.manage("createvm --name agentos --register");
        host.manage("modifyvm agentos --memory 32 --nic1 none --boot1 disk --triplefaultreset on");
        host.manage("storagectl agentos --name IDE --add ide");
        host.insert(image);
        host.has_vm = true;
        host
    }

    pub fn insert(&self, image: PathBuf) {
        let attach = "storageattach agentos --storagectl IDE --port 1 --device 0 --type dvddrive --medium";
        self.stand_in(attach).arg(image).output().map(Ran::from).unwrap().exits(0);
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.project.home().join(name)
    }

    /// Sets `version`, `lock_calls`, `session`, `warning`, or `fail` with an error for each command.
    pub fn set_knobs(&self, knobs: Value) {
        self.project.write(self.path("knobs.json"), knobs.to_string());
    }

    /// Each call of the stand-in so far.
    pub fn calls(&self) -> String {
        std::fs::read_to_string(self.path("calls")).unwrap_or_default()
    }

    pub fn stand_in(&self, line: &str) -> Command {
        let mut command = Command::new(&*PYTHON);
        command.arg("-IS").arg(self.path("bin/VBoxManage")).args(line.split(' ')).env("HOME", self.project.home());
        command
    }

    #[track_caller]
    pub fn manage(&self, line: &str) -> String {
        Ran::from(self.stand_in(line).output().unwrap()).exits(0).stdout
    }

    /// Everything that `showvminfo` says, including the state and any lock.
    pub fn vm(&self) -> String {
        let extra = ["PDM/HaltOnReset", "DBGC/ml/Provider"]
            .map(|key| self.manage(&format!("getextradata agentos VBoxInternal/{key}")));
        self.manage("showvminfo agentos --machinereadable") + &extra.concat()
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.project.command(args);
        command.env("PATH", format!("{}:{}", self.path("bin").display(), std::env::var("PATH").unwrap()));
        command.env("VBOX_IPC_SOCKETID", self.project.home().parent().unwrap().file_name().unwrap());
        command
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        self.command(args).output().unwrap().into()
    }

    /// The observation of `try --json` on this kernel.
    #[track_caller]
    pub fn observe(&self, kernel: &str, args: &[&str]) -> Value {
        self.project.write("os/kernel.c", kernel);
        let observation = self.run(&[&["try", "--json"], args].concat()).json();
        assert_eq!(self.calls().contains("startvm"), self.has_vm, "the wrong back end ran");
        observation
    }

    /// Runs the goal as a user would, with a model that writes the kernel and then claims it.
    #[track_caller]
    pub fn prove_hello(&self) -> Ran {
        let finish = Answer::call("finish", json!({"answer": "Done.", "expect": ["hello"]}));
        let server = ModelServer::scripted([write_kernel(HELLO), finish]);
        let mut command = self.command(&["--vm", "agentos", "--goal", GOAL]);
        Ran::from(command.env("COMPLETION_API_URL", server.url()).output().unwrap()).exits(0)
    }
}

pub fn write_kernel(text: &str) -> Answer {
    Answer::call("write_file", json!({"filename": "kernel.c", "text": text, "why": "It is the goal."}))
}
