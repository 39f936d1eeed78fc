//! The VirtualBox back end, against a stand-in for VBoxManage that boots the ISO in QEMU.

/// Makes a test of each function for each back end.
macro_rules! on_both_back_ends {
    ($($test:ident),* $(,)?) => {
        mod on_qemu {
            $(#[test] fn $test() { super::$test(super::Host::qemu()); })*
        }
        mod on_virtualbox {
            $(#[test] fn $test() { super::$test(super::Host::with_users_vm()); })*
        }
    };
}

mod behaviour;
mod drop_in;
mod host;
mod life_cycle;
mod real;
mod set_up;
