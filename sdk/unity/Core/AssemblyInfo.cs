using System.Runtime.CompilerServices;

[assembly: InternalsVisibleTo("Culvert.GameServer")]
[assembly: InternalsVisibleTo("Culvert.Networking")]
[assembly: InternalsVisibleTo("Culvert.Tests")]
