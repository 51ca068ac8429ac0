# Paths are relative to the project root. build/dist.ts fills out/app and out/resources first.
appId: org.triptych.app
productName: Triptych
publish: null
directories: { app: out/app, output: dist }
extraResources: [{ from: out/resources, to: . }]
electronFuses:
  runAsNode: false
  enableNodeOptionsEnvironmentVariable: false
  enableNodeCliInspectArguments: false
  enableEmbeddedAsarIntegrityValidation: true
  onlyLoadAppFromAsar: true
  grantFileProtocolExtraPrivileges: false
win: { target: [nsis, zip] }
nsis: { oneClick: true, perMachine: false }
linux:
  target: [deb, tar.gz]
  category: Science
  maintainer: The Triptych project
  synopsis: Offline readmission research on discharge notes
  syncDesktopName: true
deb:
  # The default list lacks ALSA and GBM, and requires libXss, which Electron does not use and an offline machine cannot fetch.
  depends:
    - libc6 (>= 2.34)
    - libstdc++6 (>= 12)
    - libasound2t64 | libasound2
    - libatomic1
    - libatspi2.0-0
    - libgbm1
    - libgtk-3-0
    - libnotify4
    - libnss3
    - libvulkan1
    - xdg-utils
