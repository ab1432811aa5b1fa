package csharptest

import (
	"os"
	"path/filepath"
	"testing"
)

const outsideProject = `<Project Sdk="Microsoft.NET.Sdk">
  <PropertyGroup>
    <OutputType>Exe</OutputType>
    <TargetFramework>net8.0</TargetFramework>
    <ImplicitUsings>enable</ImplicitUsings>
    <UseAppHost>false</UseAppHost>
    <RestorePackagesPath>installed</RestorePackagesPath>
  </PropertyGroup>
  <ItemGroup>
    <PackageReference Include="Culvert.GameServer" Version="*" />
  </ItemGroup>
</Project>`

const outsideProgram = `using var client = new Culvert.CulvertClient();
var pipe = await client.JoinAsync(Culvert.Ticket.Parse(args[0]));
Console.WriteLine($"Joined: {pipe.Self.Player}");`

func TestThePackagesInstallFromAFolderAndRun(t *testing.T) {
	t.Parallel()
	platforms[0].need(t)
	dir := t.TempDir()
	for name, text := range map[string]string{
		"Game.csproj": outsideProject, "Program.cs": outsideProgram,
		"nuget.config": `<configuration><packageSources><clear /><add key="folder" value="packages" /></packageSources></configuration>`,
	} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	_, err := dotnet(filepath.Join(sdkFolder, "csharp"), "pack", "--no-build", "--output", filepath.Join(dir, "packages"), "Culvert.sln")
	must(t, err)
	if packed, _ := filepath.Glob(filepath.Join(dir, "packages", "*")); len(packed) != 2 {
		t.Errorf("got %v, want the player's and the game server's", packed)
	}
	_, err = dotnet(dir, "build", "--output=out")
	must(t, err)
	if readmes, _ := filepath.Glob(filepath.Join(dir, "installed/culvert*/*/README.md")); len(readmes) != 2 {
		t.Errorf("got %v, want a readme in each package", readmes)
	}
	_, shell := startDev(t)
	alice := ticket(t, shell, "m", "alice")
	shell.Program = "dotnet"
	shell.Start(t, filepath.Join(dir, "out/Game.dll"), alice).Stdout.Await("Joined: alice\n")
}
