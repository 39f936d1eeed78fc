//! Choosing, creating and checking the VM, and running VBoxManage as its owner.

use serde_json::json;

use super::host::Host;
use crate::model_server::ModelServer;
use crate::support::{CRASHING, HELLO, Ran};

#[test]
fn a_missing_vm_is_created_without_a_way_out() {
    for (version, audio) in [("6.1.50", "--audio none"), ("7.2.4", "--audio-enabled off")] {
        let host = Host::qemu();
        host.set_knobs(json!({"version": version}));
        host.project.write("os/kernel.c", HELLO);
        host.run(&["try", "--backend", "virtualbox", "--expect", "hello"]).exits(0);
        let vm = host.vm();
        for setting in ["nic1=\"none\"", "audio=\"none\"", "usb=\"off\"", "ps2kbd", "BIOS", "poweroff"] {
            assert!(vm.contains(setting), "no {setting} in {vm}");
        }
        assert!(host.calls().contains(audio));
    }
}

#[test]
fn a_vm_with_a_way_out_boots_only_once_it_is_closed_or_allowed() {
    let host = Host::with_users_vm();
    host.manage("modifyvm agentos --nic1 nat --firmware efi --clipboard-mode bidirectional --uart1 0x2f8 3");
    host.manage("sharedfolder add agentos --name home --hostpath /home");
    host.project.write("os/kernel.c", HELLO);
    let before = host.vm();
    let refused = host.run(&["try"]).exits(3).says("network card 1 (nat)").says("vbox_allow_unisolated");
    assert!(!host.calls().contains("startvm"));

    host.configure("vbox_allow_unisolated = true");
    host.run(&["try", "--expect", "hello"]).exits(0);
    assert_eq!(host.vm(), before);

    host.configure("");
    for fix in refused.stderr.lines().filter_map(|line| line.strip_prefix("  VBoxManage ")) {
        host.manage(&fix.replace('"', ""));
    }
    host.run(&["try", "--expect", "hello"]).exits(0);
}

#[test]
fn what_virtualbox_cannot_do_points_to_qemu() {
    let host = Host::with_users_vm();
    host.project.write("os/kernel.c", "void kernel_main(void) { for (;;) *(volatile short *)0xB8000 = 0x0741; }\n");
    host.project.write("timer.toml", "[[step]]\nexpect_cpu = { irq = 0 }\n");
    host.run(&["try", "--check", "timer.toml"]).exits(2).says("--backend qemu");
    host.project.write("maraging.toml", "nic = \"rtl8139\"");
    host.run(&["try"]).exits(2).says("network card").says("--backend qemu");
}

#[test]
fn a_start_that_fails_is_explained_and_undone() {
    let host = Host::with_users_vm();
    let before = host.vm();
    host.set_knobs(json!({
        "warning": "WARNING: The character device /dev/vboxdrv does not exist.\n\t Please install it.\n",
        "fail": {"startvm": "The virtual machine 'agentos' has terminated unexpectedly during startup"},
    }));
    host.project.write("os/kernel.c", HELLO);
    host.run(&["try"]).exits(3).says("terminated unexpectedly").says("kernel module is not loaded");
    host.set_knobs(json!({}));
    assert_eq!(host.vm(), before);
}

fn try_as(host: &Host, delegate: &str, args: &[&str]) -> Ran {
    let mut command = host.command(&[&["try", "--json"], args].concat());
    command.env("VBOX_DELEGATE_USER", delegate).env("VBOX_ACL_USER", "agent").output().unwrap().into()
}

#[test]
fn another_users_vm_is_driven_through_sudo() {
    let host = Host::qemu();
    host.project.write("os/kernel.c", CRASHING);
    let seen = try_as(&host, "owner", &["--backend", "virtualbox"]).exits(1).json();
    assert_eq!((&seen["screen"]["text"], &seen["backtrace"][0]["line"]), (&json!("hello"), &json!(6)));
    assert_eq!(host.manage("list vms"), "", "the VM is the owner's");
    assert!(host.calls().contains("setfacl -m u:agent:r --"));

    try_as(&host, "stranger", &[]).exits(3).says("a password is required").says("VBOX_DELEGATE_USER");
    try_as(&host, "-s", &[]).exits(2).says("no user name");
}

#[test]
fn delegating_to_oneself_needs_no_sudo() {
    let host = Host::with_users_vm();
    host.project.write("os/kernel.c", HELLO);
    let me = Ran::from(std::process::Command::new("id").arg("-un").output().unwrap()).stdout;
    try_as(&host, me.trim(), &[]).exits(0);
    assert!(host.calls().contains("startvm") && !host.calls().contains("sudo") && !host.calls().contains("setfacl"));
}

#[test]
fn doctor_boots_a_kernel_in_the_users_vm() {
    let host = Host::with_users_vm();
    let before = host.vm();
    let server = ModelServer::start(Default::default(), |_| crate::model_server::Answer::text("ok"));
    let doctor = ["doctor", "--backend", "virtualbox", "--api-url", &server.url()];
    host.run(&doctor).exits(0).says("VirtualBox VM \"agentos\"");
    assert!(host.calls().contains("screenshotpng"));
    assert_eq!(host.vm(), before);

    host.set_knobs(json!({"fail": {"startvm": "VT-x is being used (VERR_VMX_IN_VMX_ROOT_MODE)"}}));
    host.run(&doctor).exits(3).says("KVM");
}

#[test]
fn the_stand_in_refuses_what_virtualbox_refuses() {
    let host = Host::with_users_vm();
    let refuses = |line, words| assert_ne!(Ran::from(host.stand_in(line).output().unwrap()).says(words).code, Some(0));
    refuses("controlvm agentos pause", "is not currently running");
    refuses("modifyvm agentos --boot1 cdrom", "Invalid --boot1");
    host.manage("startvm agentos --type headless");
    refuses("controlvm agentos mousepointer 1 2", "Invalid parameter 'mousepointer'");
    refuses("controlvm agentos keyboardputscancode e048", "not a hex byte");
    refuses("controlvm agentos resume", "VBOX_E_INVALID_VM_STATE");
    host.manage("controlvm agentos poweroff");
    refuses("startvm agentos --type headless", "already locked");
}
