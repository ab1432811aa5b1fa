using System;

namespace Culvert
{
    /// <summary>What a member may do in a pipe.</summary>
    [Flags]
    public enum Permissions
    {
        /// <summary>Nothing.</summary>
        None = 0,
        /// <summary>It may send.</summary>
        Send = 1,
        /// <summary>It may receive.</summary>
        Receive = 2,
        /// <summary>Its address may be revealed to others who have this too. C# players stay on the relay regardless.</summary>
        Direct = 4,
    }

    /// <summary>A player in a pipe, at one moment.</summary>
    public readonly struct Member
    {
        internal Member(string player, Permissions permissions, bool away, string metadata) =>
            (Player, Permissions, Away, Metadata) = (player, permissions, away, metadata);

        /// <summary>The name that the game server gave it.</summary>
        public string Player { get; }

        /// <summary>The game server's own text about it, such as a display name, or empty.</summary>
        public string Metadata { get; }

        /// <summary>What it may do.</summary>
        public Permissions Permissions { get; }

        /// <summary>Whether it may send.</summary>
        public bool MaySend => (Permissions & Permissions.Send) != 0;

        /// <summary>Whether it has lost its connection. Reliable messages wait for it.</summary>
        public bool Away { get; }
    }
}
