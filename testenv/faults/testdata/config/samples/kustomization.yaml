resources:
- widget.yaml
