using System;
using System.IO;

namespace Culvert.Tests
{
    internal sealed class TempFolder : IDisposable
    {
        public string Path { get; } = Directory.CreateDirectory(System.IO.Path.Combine(System.IO.Path.GetTempPath(), $"culvert-{Guid.NewGuid()}")).FullName;

        public void Dispose() => Directory.Delete(Path, recursive: true);
    }
}
