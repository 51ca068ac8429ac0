@"%~dp0..\node\node.exe" "%~dp0..\engine\main\cli\main.js" %*
