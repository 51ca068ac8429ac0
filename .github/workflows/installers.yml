name: Installers
on: [workflow_dispatch, push]
permissions:
  contents: read
jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, ubuntu-latest]
    runs-on: ${{ matrix.os }}
    defaults:
      run: { shell: bash }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with: { node-version: 26 }
      - name: Find the official Node build that was just installed
        run: echo "OFFICIAL_NODE=$(node -p 'path.dirname(process.execPath).replace(/.bin$/, "")')" >> "$GITHUB_ENV"
      - run: npm ci
      - run: npm run dist -- --node "$OFFICIAL_NODE" --homepage "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
      - if: runner.os == 'Windows'
        shell: pwsh
        run: |
          $PSNativeCommandUseErrorActionPreference = $true
          Start-Process (Get-Item dist/*.exe).FullName /S -Wait
          & "$env:LOCALAPPDATA/Programs/triptych/resources/bin/triptych.cmd" doctor
          node tests/package/smoke.ts "$env:LOCALAPPDATA/Programs/triptych/Triptych.exe"
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install -y ./dist/*.deb
          /opt/Triptych/resources/bin/triptych doctor
          xvfb-run node tests/package/smoke.ts /opt/Triptych/triptych
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.os }}
          path: |
            dist/*.*
            dist/SHA256SUMS
