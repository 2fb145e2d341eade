"""User agents that are no person's browser or app.

ua-parser's "Spider" class is not used, since it includes HTTP libraries and some apps, whose logins are real.
"""

import re

_SERVER_LIBRARY = re.compile(
    r"(?:curl|libcurl|pycurl|wget|python|aiohttp|httpx|urllib3?|axios|node(?:\.?js)?|undici|got|superagent|deno|bun|go-http-client"
    r"|go-resty|fasthttp|grpc|java|apache-httpclient|apache-httpasyncclient|jakarta|jersey|reactornetty|akka-http|ahc"
    r"|ruby|faraday|rest-client|http\.rb|typhoeus|php|guzzlehttp|guzzle|symfony|wordpress|libwww-perl|lwp|restsharp"
    r"|reqwest|hackney|httpie|postmanruntime|insomnia"
    r"|(?:analytics|posthog|rudderstack)-(?:node|python|ruby|go|java|php))(?:[/ (:-]|$)"
)
# An app may be called anything, "iRobot" included.
_APP_CLIENT = re.compile("cfnetwork/|dalvik/|okhttp/|alamofire/")
_CRAWLER = re.compile(
    r"(?<!cu)bot(?![a-z])|crawl|spider|scrap[ey]|slurp|archiver|fetcher|feedparser|validator|https?://|www\."
    r"|headless|phantomjs|slimerjs|puppeteer|playwright|selenium|cypress/|jsdom|htmlunit|prerender|lighthouse"
    r"|pagespeed|ptst/|gtmetrix|pingdom|uptime|statuscake|site24x7|synthetic|newrelicpinger|checkly|catchpoint"
    r"|monitoring|nagios|check_http|zabbix|healthcheck|kube-probe|googlehc|blackbox.exporter|zgrab|masscan|nmap|nutch"
    r"|facebookexternalhit|meta-external|preview|mediapartners|googleother|google-(?:inspection|read-aloud|safety)"
    r"|apis-google|chatgpt-user|claude-user|perplexity-user|favicon|link sleuth|embedly|httrack|^whatsapp/"
)


def is_server_library(agent: str) -> bool:
    return _SERVER_LIBRARY.match(agent.lower()) is not None


def is_crawler(agent: str) -> bool:
    """A crawler, a link preview, a headless browser or a monitor."""
    agent = agent.lower()
    return _CRAWLER.search(agent) is not None and not _APP_CLIENT.search(agent)
