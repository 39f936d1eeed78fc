//! What a server says about itself in `/props` and `/v1/models`, either of which may be missing.

use serde_json::Value;

use super::ServerInfo;
use super::fault::context_size;
use crate::text;

const MAX_NAMES_SHOWN: usize = 10;

/// The two answers; null for one that is missing.
pub(super) struct Discovery {
    pub(super) props: Value,
    pub(super) models: Value,
}

impl Discovery {
    pub(super) fn is_llama(&self) -> bool {
        self.props["default_generation_settings"].is_object()
            || self.offers().any(|offer| offer["owned_by"] == "llamacpp")
    }

    pub(super) fn info(&self, wanted: Option<&str>) -> ServerInfo {
        // An embedding model cannot chat, and is often listed first.
        let first = self.names().find(|name| !name.contains("embed"));
        let model = wanted.or(first).or(self.props["model_alias"].as_str()).unwrap_or("default");
        let offer = self.offers().find(|offer| offer["id"] == model).unwrap_or(&Value::Null);
        let sizes = [
            &self.props["default_generation_settings"]["n_ctx"],
            &offer["meta"]["n_ctx"],
            &offer["max_model_len"],
            &offer["context_length"],
            &offer["context_window"],
        ];
        // A template may list the tools and still drop each call from the history, as SmolLM3's does.
        let template = &self.props["chat_template_caps"];
        let keeps_calls = template["supports_tool_calls"] != false;
        ServerInfo {
            model: model.to_owned(),
            context_tokens: sizes.into_iter().find_map(context_size),
            vision: self.props["modalities"]["vision"].as_bool(),
            supports_tools: template["supports_tools"].as_bool().map(|offers| offers && keeps_calls),
        }
    }

    /// The models on offer, for a message.
    pub(super) fn listing(&self) -> String {
        self.names().take(MAX_NAMES_SHOWN).map(|name| text::one_line(name, 80)).collect::<Vec<_>>().join(", ")
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.offers().filter_map(|offer| offer["id"].as_str())
    }

    fn offers(&self) -> impl Iterator<Item = &Value> {
        self.models["data"].as_array().into_iter().flatten()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn without_props_the_list_of_models_gives_the_name_and_the_context() {
        let models = json!({"data": [{"id": "nomic-embed"}, {"id": "a", "max_model_len": 9000}, {"id": "b"}]});
        let found = Discovery { props: json!({"default_generation_settings": {"n_ctx": 0}}), models };
        let facts = |info: ServerInfo| (info.model, info.context_tokens, info.vision);
        assert_eq!(facts(found.info(None)), ("a".into(), Some(9000), None));
        assert_eq!(facts(found.info(Some("b"))), ("b".into(), None, None));
    }

    #[test]
    fn a_template_that_drops_calls_has_no_tools() {
        let has_tools = |caps| {
            Discovery { props: json!({"chat_template_caps": caps}), models: Value::Null }.info(None).supports_tools
        };
        assert_eq!(has_tools(json!({"supports_tools": true, "supports_tool_calls": false})), Some(false));
        assert_eq!(has_tools(json!({"supports_tools": true})), Some(true));
        assert_eq!(has_tools(json!({})), None);
    }
}
