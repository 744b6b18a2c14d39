# A GitHub Actions workflow for a repository that holds your window files in windows/.
# It fails when the integer model falls behind the float one, or the firmware differs from it or outgrows its budget.
name: tracker
on: [push, pull_request]

jobs:
  tracker:
    runs-on: ubuntu-latest
    env:
      EPOCHS: 10
    steps:
      - uses: actions/checkout@v4
        with: { submodules: true }
      - uses: actions/setup-python@v5
        with: { python-version: "3.11" }
      - name: Install
        # This expects eetdeploy as a submodule or a copy, in the folder of that name.
        run: |
          sudo apt-get update
          sudo apt-get install -y gcc-arm-none-eabi libnewlib-arm-none-eabi
          pip install ./eetdeploy
      - name: Fine-tune and quantize
        run: eetdeploy qat --init eetnet-nano --data windows --epochs "$EPOCHS"
      - name: The integer model keeps up with the float one
        run: eetdeploy eval --against float --max-loss-px 0.5 --min-coverage 0.9
      - name: The firmware is exact, and within its budget
        run: |
          eetdeploy export --target stm32u5 --kernels fast --out fw
          eetdeploy verify fw --limit 50 --max-cycles 1000000 --max-ram 32768
      - name: Report
        if: ${{ !cancelled() }}
        run: eetdeploy report
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with: { name: report, path: runs/default/report.html }
