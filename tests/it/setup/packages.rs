//! Tools come through the real apt, from a repository made here; llama.cpp from a stand-in for its releases.

use std::process::Command;

use serde_json::json;

use super::file_server::{Fault, FileServer, sha256};
use super::{cache, path_without, script};
use crate::support::{HELLO, Project, Ran};

fn run(project: &Project, line: &str) {
    let ran = Command::new("sh").args(["-ec", line]).current_dir(project.home()).output().unwrap();
    Ran::from(ran).exits(0);
}

/// A package `nasm` that conflicts with all of the system and would leave a mark if it were installed.
fn repository(project: &Project, options: &str) -> FileServer {
    let home = project.home();
    let control =
        "Package: nasm\nVersion: 9.9\nArchitecture: all\nMaintainer: -\nConflicts: libc6, apt\nDescription: -\n";
    project.write(home.join("deb/DEBIAN/control"), control);
    script(project, home.join("deb/DEBIAN/postinst"), &format!("touch '{}/installed'", home.display()));
    script(project, home.join("deb/usr/bin/nasm"), "echo the fetched nasm");
    run(project, "chmod -R 755 deb; dpkg-deb --build deb nasm.deb");
    let (deb, mirror) = (std::fs::read(home.join("nasm.deb")).unwrap(), FileServer::start());
    let index = format!("{control}Filename: nasm.deb\nSize: {}\nSHA256: {}\n", deb.len(), sha256(&deb));
    let release = format!(
        "Date: Thu, 01 Jan 2026 00:00:00 UTC\nSHA256:\n {} {} Packages\n",
        sha256(index.as_bytes()),
        index.len()
    );
    for absent in ["/InRelease", "/Release.gpg"] {
        mirror.offer(absent, "", std::iter::repeat_with(|| Fault::Status(404)).take(9));
    }
    mirror.offer("/Release", release, []);
    mirror.offer("/Packages", index, []);
    mirror.offer("/nasm.deb", deb, []);
    project.write(home.join("sources.list"), format!("deb {options} {} ./\n", mirror.url));
    let settings = "Dir::Etc::sourcelist \"HOME/sources.list\";\nDir::Etc::sourceparts \"HOME/none\";\n";
    project.write(home.join("apt.conf"), settings.replace("HOME", home.to_str().unwrap()));
    mirror
}

fn without_nasm(project: &Project) -> impl Fn(&[&str]) -> Ran {
    let path = path_without(project, &["nasm"]);
    move |args| {
        let mut command = project.command(args);
        command.env("PATH", &path).env("APT_CONFIG", project.home().join("apt.conf")).output().unwrap().into()
    }
}

#[test]
fn a_missing_tool_is_unpacked_into_the_cache_once_and_the_system_is_left_alone() {
    let project = Project::new();
    let (mirror, program) = (repository(&project, "[trusted=yes]"), without_nasm(&project));
    program(&["setup", "--no-model"]).exits(3).says("nasm").says("Pass --yes");
    assert!(mirror.asked_for("/").is_empty());
    program(&["setup", "--no-model", "--yes"]).exits(0).says("nasm is ready");
    let requests = mirror.asked_for("/").len();
    program(&["setup", "--no-model"]).exits(0);
    assert_eq!(mirror.asked_for("/").len(), requests);
    Ran::from(Command::new(cache(&project, "tools/bin/nasm")).output().unwrap()).says("the fetched nasm");
    assert!(std::fs::read_to_string(cache(&project, "tools/bin/nasm")).unwrap().contains("nasm nasm 9.9"));
    assert!(!project.home().join("installed").exists());
}

#[test]
fn a_package_from_an_unsigned_index_is_refused() {
    let project = Project::new();
    let mirror = repository(&project, "");
    without_nasm(&project)(&["setup", "--no-model", "--yes"]).exits(3).says("not signed");
    assert!(mirror.asked_for("nasm.deb").is_empty());
}

#[test]
fn try_offers_the_tool_that_it_misses() {
    let project = Project::with_kernel(HELLO);
    project.write("os/extra.asm", "ret\n");
    without_nasm(&project)(&["try", "kernel.c", "extra.asm"]).exits(3).says("nasm").says("Pass --yes");
}

#[test]
fn without_apt_llama_comes_from_its_makers_newest_release() {
    let (project, site) = (Project::new(), FileServer::start());
    for name in ["llama-server", "llama-bench", "llama-quantize"] {
        script(&project, project.home().join("llama-b1").join(name), "echo \"released $*\"");
    }
    run(&project, "tar -czf release.tgz llama-b1");
    let archive = std::fs::read(project.home().join("release.tgz")).unwrap();
    let assets = ["x64", "arm64", "vulkan-x64", "vulkan-arm64"].map(|kind| {
        json!({"name": format!("llama-b1-bin-ubuntu-{kind}.tar.gz"), "size": archive.len(),
            "digest": format!("sha256:{}", sha256(&archive)), "browser_download_url": format!("{}/b1.tgz", site.url)})
    });
    site.offer("/releases", json!([{"assets": assets}]).to_string(), []);
    site.offer("/b1.tgz", archive, []);
    project.write("Qwen3.5-4B.gguf", "GGUF");
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let mut serve = project.command(&["serve", "--yes", "--model", "Qwen3.5-4B.gguf", "--port", &port]);
    serve.env("PATH", path_without(&project, &["apt-get", "llama-server"])).env("GITHUB_API_URL", &site.url);
    Ran::from(serve.output().unwrap())
        .exits(0)
        .says("released --host 127.0.0.1")
        .says("--temp 0.6 --top-p 0.95 --top-k 20");
}

#[test]
fn ccache_first_on_path_is_passed_over() {
    let project = Project::with_kernel(HELLO);
    let ccache = script(&project, project.home().join("bin/ccache"), "echo cannot write my cache >&2; exit 1");
    for name in ["gcc", "i686-linux-gnu-gcc"] {
        std::os::unix::fs::symlink(&ccache, ccache.with_file_name(name)).unwrap();
    }
    let path = format!("{}:{}", ccache.parent().unwrap().display(), std::env::var("PATH").unwrap());
    Ran::from(project.command(&["try", "--expect", "hello"]).env("PATH", path).output().unwrap()).exits(0);
}
