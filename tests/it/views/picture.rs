//! Makes the documentation's picture of a report, from a real run with a scripted model.

use serde_json::json;

use super::browser::Browser;
use super::report::left_report;
use super::{finish, write_kernel};
use crate::model_server::{Answer, ModelServer};
use crate::support::{Project, repository};

const SKY: &str = r#"#include "gfx.h"

enum { WIDTH = 640, HEIGHT = 400, HORIZON = 250, SUN = 70 };

void kernel_main(void) {
    gfx_mode(WIDTH, HEIGHT);
    for (int band = 0; band < 10; band++)
        gfx_rect(0, band * 25, WIDTH, 25, 0x30205A + band * 0x160A00);
    for (int y = -SUN; y < 20; y++)
        for (int x = -SUN; x < SUN; x++)
            if (x * x + y * y < SUN * SUN) gfx_pixel(WIDTH / 2 + x, HORIZON - 20 + y, 0xFFE08A);
    gfx_rect(0, HORIZON, WIDTH, HEIGHT - HORIZON, 0x18244E);
}
"#;

const REFLECTION: &str = "0x18244E);
    for (int y = HORIZON; y < HEIGHT; y += 12) {
        int reach = 2000 / (y - HORIZON);
        gfx_rect(WIDTH / 2 - reach, y + 4, 2 * reach, 4, 0xF6B866);
    }";

const CHECKS: &str = r##"
[[step]]
expect_pixel = { x = 320, y = 220, color = "#ffe08a" }
[[step]]
expect_pixel = { x = 320, y = 280, color = "#f6b866" }
"##;

#[test]
#[ignore = "rewrites docs/report.png"]
fn picture_for_the_readme() {
    let edit = |old, new, why| {
        Answer::call("edit_file", json!({ "filename": "kernel.c", "old": old, "new": new, "why": why }))
    };
    let server = ModelServer::scripted([
        write_kernel(SKY, "Set a graphics mode and draw the sky, the sun and the sea"),
        edit("0x18244E);", REFLECTION, "Add the sun's reflection, narrowing towards the viewer"),
        edit("(y - HORIZON);", "(y - HORIZON + 24);", "The divisor is zero on the first row, so offset it"),
        finish("The kernel sets 640x400 graphics and draws a sunset, reflected in the sea."),
    ]);
    let project = Project::new();
    project.write("sunset.toml", CHECKS);
    project.run(&["Draw a sunset over the sea", "--check", "sunset.toml", "--api-url", &server.url()]).exits(0);
    let mut browser = Browser::open(&left_report(&project));
    browser.eval("document.querySelectorAll('.step').forEach((step, index) => step.open = index == 1)");
    let height = browser.eval("Math.floor(document.querySelector('#s2 .screen').getBoundingClientRect().top) - 2");
    browser.resize(1100, height.as_u64().unwrap() as u32);
    let png = browser.screenshot();
    assert!(png.len() < 150_000, "{}", png.len());
    std::fs::write(repository().join("docs/report.png"), png).unwrap();
}
