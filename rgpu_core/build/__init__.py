"""The pipeline that connects the stages: plan, install, compile, link, check and write."""
