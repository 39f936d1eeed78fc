//! A real llama-server with SmolLM2-360M-Instruct.

use super::running::Running;
use super::*;
use crate::llama_server::LlamaServer;

const MODEL: &str = "SmolLM2-360M-Instruct";

#[test]
fn a_real_model_prints_hello() {
    let (project, server) = (Project::new(), LlamaServer::start(MODEL, &["--ctx", "2048"]));
    let ran = project.run(&[GOAL, "--json", "--max-iterations", "8", "--api-url", &server.url()]).exits(0);
    assert_eq!(summary(&ran)["proof"], "claims");
    assert_holds(project.observe(&["--iso", "os/os.iso"])["screen"]["text"].as_str().unwrap(), "hello");
}

/// So small a model calls tools only after it has seen it done, so a script plays the first turns.
#[test]
#[ignore = "takes minutes"]
fn real_tool_calls_reuse_the_prompt_cache_and_survive_a_restart() {
    let project = Project::new();
    project.write("maraging.toml", "tools = \"lean\"\ntemperature = 0\nmax_reply_tokens = 100");
    let sums = (1..=4).map(|number| Answer::call("calculator", json!({"expression": format!("{number} * 80")})));
    let goal = "use the calculator to multiply each number from 1 to 25 by 80";
    run(&project, &ModelServer::scripted(sums), &[goal, "--max-iterations", "4"]).exits(1);

    let server = LlamaServer::start(MODEL, &["--tool-template"]);
    let mut running = Running::start(&project, &server.url(), &["resume", "--max-iterations", "13"]);
    let mut previous = running.wait_for("replied")["usage"]["prompt_tokens"].as_f64().unwrap();
    for turn in 1..=10 {
        let (action, usage) = (running.next_event().unwrap(), running.wait_for("replied")["usage"].take());
        let reused = usage["cached_tokens"].as_f64().unwrap() / previous;
        eprintln!("turn {turn}: {action}, {usage}, {:.1}% of the last prompt", reused * 100.0);
        assert!(action["event"] == "action" && reused >= 0.95);
        previous = usage["prompt_tokens"].as_f64().unwrap();
    }
    let port = server.port;
    drop(server);
    let _restarted = LlamaServer::on(port, MODEL, &["--tool-template"]);
    let cached = [(); 2].map(|()| running.wait_for("replied")["usage"]["cached_tokens"].as_u64().unwrap());
    assert!(cached.contains(&0), "the new server has an empty cache: {cached:?}");
    let (code, last) = running.end();
    assert_eq!(json!([code, last["iterations"]]), json!([1, 17]), "{last}");
}
