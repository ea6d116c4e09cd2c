"""Points each agent at the mock model, and turns off its updates, telemetry and slow retries.

Each function writes the agent's config under `home`, and returns its environment.
"""

import json

KEY = "made-up-key"


def _put(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)


def claude(home, url):
    return {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": KEY, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}


def codex(home, url):
    config = f"""
        model_provider = "mock"
        check_for_update_on_startup = false
        analytics.enabled = false
        feedback.enabled = false
        features = {{ plugins = false, apps = false }}
        model_providers.mock = {{ name = "mock", base_url = "{url}/v1", wire_api = "responses", env_key = "MOCK_KEY" }}
    """
    _put(home / ".codex/config.toml", config)
    return {"MOCK_KEY": KEY}


def gemini(home, url):
    settings = {
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False, "maxAttempts": 1},
        "privacy": {"usageStatisticsEnabled": False},
        "security": {"auth": {"selectedType": "gemini-api-key"}},
    }
    _put(home / ".gemini/settings.json", json.dumps(settings))
    return {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": url}


def opencode(home, url):
    model = {"modalities": {"input": ["text", "image"], "output": ["text"]}}
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "models": {"first": model, "second": model},
        "options": {"baseURL": f"{url}/v1", "apiKey": KEY},
    }
    config = {"model": "mock/first", "enabled_providers": ["mock"], "provider": {"mock": provider}}
    _put(home / ".config/opencode/opencode.json", json.dumps(config))
    turned_off = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
    return {f"OPENCODE_DISABLE_{each}": "1" for each in turned_off}


def opencode2(home, url):
    return opencode(home, url)


def qwen(home, url):
    settings = {
        "general": {"enableAutoUpdate": False},
        "privacy": {"usageStatisticsEnabled": False},
        "security": {"auth": {"selectedType": "openai"}},
        "model": {"generationConfig": {"maxRetries": 0}},
        # After a turn these show the model the conversation again, with tools, and the mock would obey it twice.
        "memory": {"enableManagedAutoMemory": False, "enableManagedAutoDream": False, "enableAutoSkill": False},
        "ui": {"enableFollowupSuggestions": False},
    }
    _put(home / ".qwen/settings.json", json.dumps(settings))
    return {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": KEY, "OPENAI_MODEL": "first"}


def copilot(home, url):
    return {
        "COPILOT_PROVIDER_BASE_URL": f"{url}/v1",
        "COPILOT_PROVIDER_API_KEY": KEY,
        "COPILOT_MODEL": "first",
        "COPILOT_OFFLINE": "true",
        "COPILOT_AUTO_UPDATE": "false",
    }


def kimi(home, url):
    config = f"""
        default_model = "first"
        telemetry = false
        providers.mock = {{ type = "openai", base_url = "{url}/v1", api_key = "{KEY}" }}
        models.first = {{ provider = "mock", model = "first", max_context_size = 200000 }}
    """
    _put(home / ".kimi-code/config.toml", config)
    return {"KIMI_LOOP_MAX_ATTEMPTS_PER_STEP": "1"}


def pi(home, url):
    provider = {"baseUrl": f"{url}/v1", "api": "openai-completions", "apiKey": KEY, "models": [{"id": "first"}]}
    _put(home / ".pi/agent/models.json", json.dumps({"providers": {"mock": provider}}))
    settings = {"defaultProvider": "mock", "defaultModel": "first", "retry": {"baseDelayMs": 1}}
    _put(home / ".pi/agent/settings.json", json.dumps(settings))
    return {"PI_OFFLINE": "1"}


SETUPS = {each.__name__: each for each in (claude, codex, gemini, opencode, opencode2, qwen, copilot, kimi, pi)}
SETUPS["claude-earlier"] = claude
