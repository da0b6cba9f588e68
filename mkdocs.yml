# `zensical serve` shows the manual as a site, and CI builds it with `zensical build --strict`.
site_name: bundlegate
site_dir: build/site
theme:
  font: false # The site loads nothing from elsewhere.
  features: [navigation.sections, navigation.footer, content.code.copy, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}
markdown_extensions: [pymdownx.highlight, pymdownx.superfences, {toc: {permalink: true}}]
nav:
  - Start: index.md
  - tutorial.md
  - Publish a service:
      - guides/openapi.md
      - guides/tool-service.md
      - guides/tool-service.ko.md
      - guides/python.md
      - guides/mcp-servers.md
      - guides/gitlab.md
      - guides/validation.md
      - guides/jobs.md
  - Test a service: [guides/check.md, guides/diff.md, guides/fuzz.md, guides/ci.md]
  - Connect an agent: [guides/clients.md, guides/desktop.md, guides/tokens.md]
  - Protect data:
      - guides/access.md
      - guides/guards.md
      - guides/guards.ko.md
      - guides/user-auth.md
      - guides/login.md
      - guides/security.md
  - Run a gateway:
      - guides/configuration.md
      - guides/protection.md
      - guides/deployment.md
      - guides/console.md
      - guides/operations.md
  - Reference:
      - Settings: reference/settings.md
      - Commands: reference/commands.md
      - Fixed limits: reference/limits.md
      - The manifest: reference/manifest.md
      - The findings of check: reference/rules.md
      - The verdicts of diff: reference/changes.md
      - A Tool Service: reference/tool-service.md
      - A hook: reference/hook.md
      - The MCP endpoint: reference/mcp-endpoint.md
      - The admin listener: reference/admin.md
      - The log: reference/log.md
      - Metrics: reference/metrics.md
      - What needs attention: reference/attention.md
      - GitLab's tools: reference/gitlab-tools.md
      - Benchmarks: reference/benchmarks.md
  - The project:
      - project/performance.md
      - project/conformance.md
      - project/architecture.md
      - project/changing-the-contract.md
      - project/testing.md
