//! A request that fails twice is changed, whatever the server's words for it.

use super::*;
use crate::model_server::{ModelServer, Props};

const GARBLED: &str = "The model produced output that does not match the expected peg-native format";

/// A stream with a thought, and then this event as its last.
fn ending_in(event: &Value) -> Answer {
    let thought = json!({"choices": [{"delta": {"reasoning": "I will add."}}]});
    Answer::status(200, &format!("data: {thought}\n\ndata: {event}\n\n"))
}

fn error_in_stream(message: &str) -> Answer {
    ending_in(&json!({"error": {"code": 500, "message": message}}))
}

#[test]
fn a_model_that_repeats_a_slip_is_told_of_it() {
    let swallowed_by_ollama = ending_in(&json!({"choices": [{"delta": {"content": ""}}]}));
    let slips = [
        (error_in_stream(GARBLED), 1),
        (error_in_stream("next year's wording"), 2),
        (Answer::error(500, "server_error", "next year's wording"), 2),
        (swallowed_by_ollama, 2),
    ];
    for (slip, sent_unchanged) in slips {
        let server = ModelServer::start(Props::default(), move |request| {
            if last_message(request).contains("could not deliver that reply") { sum(1) } else { slip.clone() }
        });
        ran(&mut goal(&Project::new(), &server.url(), 1)).exits(1).says("calculator 1 + 1000");
        assert_eq!(server.request_count(), sent_unchanged + 1);
        assert_eq!(server.malformed(), [""; 0]);
    }
}

#[test]
fn a_model_whose_calls_the_server_never_parses_goes_on_without_tools() {
    let server = ModelServer::start(Props::default(), |request| {
        if request["tools"].is_array() { error_in_stream(GARBLED) } else { Answer::text(HELLO) }
    });
    ran(goal(&Project::new(), &server.url(), 3).args(["--expect", "hello"])).exits(0).says("guided");
}

#[test]
fn only_an_error_about_pictures_turns_them_off() {
    let complaints = [
        (500, "image input is not supported - hint: provide the mmproj", false),
        (500, "Internal error", true),
        (400, "Invalid content part", true),
        (413, "Request Entity Too Large", true),
    ];
    for (status, complaint, is_sent_again) in complaints {
        let look = || Answer::call("take_screenshot_and_inspect", json!({}));
        let rewrite = Answer::call("write_file", json!({"filename": "kernel.c", "text": HELLO.replace("lo", "lo!")}));
        let mut script = [write_hello(), look(), rewrite, look(), sum(1)].into_iter();
        let server = ModelServer::start(Props { vision: true, ..Props::default() }, move |request| {
            let is_first_picture = script.len() > 1 && request.to_string().contains("image_url");
            if is_first_picture { Answer::error(status, "error", complaint) } else { script.next().unwrap() }
        });
        ran(&mut goal(&Project::new(), &server.url(), 5)).exits(1).says(complaint);
        let pictures = server.requests().pop().unwrap().to_string().matches("data:image").count();
        assert_eq!(pictures, usize::from(is_sent_again), "{complaint}");
        assert_eq!(server.malformed(), [""; 0], "a picture goes in a user message, after the results");
    }
}

#[test]
fn pings_are_no_sign_of_life() {
    use std::io::{Read, Write};
    let port = crate::model_server::Port::closed();
    let listener = port.listen();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().map_while(Result::ok) {
            let mut request = [0; 1 << 16];
            let is_chat = stream.read(&mut request).is_ok() && request.starts_with(b"POST");
            let _ = stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
            while is_chat && stream.write_all(b":\n\n").is_ok() {
                std::thread::sleep(std::time::Duration::from_millis(100));
            }
        }
    });
    let project = Project::new();
    project.user_config("silence_seconds = 1\nretry_seconds = 0");
    ran(&mut goal(&project, &port.address(), 1)).exits(3).says("failed: no answer for 1 s");
}
