using System;

#pragma warning disable CA1051 // Unity's inspector edits fields

namespace Culvert.Networking
{
    /// <summary>A relay pipe's settings. They hold no secret, since a prefab ships to players. Only the server's copy asks the broker.</summary>
    [Serializable]
    public sealed class RelaySettings
    {
        /// <summary>The pipe's name, which must differ from those of the object's other pipes.</summary>
        public string Name = "relay";

        /// <summary>The broker's URL. The default is that of "culvert dev".</summary>
        public string BrokerUrl = "http://127.0.0.1:7700";

        /// <summary>The pin that a broker with no certificate prints when it starts.</summary>
        public string BrokerPin = "";

        /// <summary>Permits an http:// URL off loopback, for a private network.</summary>
        public bool AllowPlaintext;

        /// <summary>Where a new match is placed, or empty for anywhere.</summary>
        public string Region = "";
    }

    /// <summary>A direct pipe's settings.</summary>
    [Serializable]
    public sealed class DirectSettings
    {
        /// <summary>The pipe's name, which must differ from those of the object's other pipes.</summary>
        public string Name = "direct";

        /// <summary>Where the owner listens, as host:port. The default is any free port on every interface.</summary>
        public string ListenAddress = ":0";

        /// <summary>The owner's name or address as others reach it, or empty for one of its own addresses, which is wrong behind a NAT.</summary>
        public string PublicHost = "";
    }
}
